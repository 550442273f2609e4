{{- if and .Values.webhook.enabled .Values.webhook.certManager.enabled }}
{{- if .Values.webhook.url }}
{{- fail "webhook.certManager certifies the Service, which webhook.url replaces; set only one" }}
{{- end }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" "muster-authority" "kind" "Issuer" }}
# An authority that outlives the certificates. A self-signed one would be distrusted at each
# renewal, a minute before the kubelet brought the pods its successor.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "muster.metadata" (list . "muster-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "muster.metadata" (list . "muster-authority") | nindent 2 }}
spec:
  isCA: true
  commonName: muster-authority
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  secretName: muster-authority
  issuerRef: {name: muster-self-signed, kind: Issuer}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "muster.metadata" (list . "muster-authority") | nindent 2 }}
spec:
  ca: {secretName: muster-authority}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "muster.metadata" (list . "muster-webhook") | nindent 2 }}
spec:
  dnsNames: [muster.{{ .Release.Namespace }}.svc]
  # Not the name of Muster's own Secret, which goes when its owner does.
  secretName: muster-webhook-issued
  issuerRef:
    {{- toYaml $issuer | nindent 4 }}
{{- end }}
