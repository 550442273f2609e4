{{/* CEL: whether `object` is a pod that Muster answers for. */}}
{{- define "muster.isForMuster" -}}
{{- $schedulers := dict "kai" "kai-scheduler" "volcano" "volcano" "koordinator" "koord-scheduler" }}
{{- $names := list "muster" }}
{{- range without ((.Values.config | default dict).takeOver | default list) "kueue" }}
{{- $names = append $names (get $schedulers .) }}
{{- end -}}
object.spec.?schedulerName.orValue('') in ['{{ join "', '" $names }}']
{{- end }}
