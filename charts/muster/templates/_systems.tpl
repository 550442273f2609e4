{{/* CEL: whether `object` is a pod that this Muster answers for. */}}
{{- define "muster.isForMuster" -}}
{{- $schedulers := dict "kai" "kai-scheduler" "volcano" "volcano" "koordinator" "koord-scheduler" }}
{{- $names := list }}
{{- range without ((.Values.config | default dict).takeOver | default list) "kueue" }}
{{- $names = append $names (get $schedulers .) }}
{{- end -}}
object.spec.?schedulerName.orValue('') == '{{ include "muster.schedulerName" . }}'
{{- with $names }} || (object.spec.?schedulerName.orValue('') in ['{{ join "', '" . }}'] && {{ include "muster.labelledPool" $ }} == '{{ $.Values.pool }}')
{{- end }}
{{- end }}
