{{- if .Values.admissionPolicy.enabled }}
# What an owner of pods may say, of itself and in its templates. Its controller is trusted to copy those.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "muster.clusterMetadata" (list . "muster-workloads") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range include "muster.owners" . | fromYamlArray }}
      - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: {{ toJson .resources }}, operations: [CREATE, UPDATE]}
      {{- if .suspends }}
      - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: {{ include "muster.statuses" . }}, operations: [UPDATE]}
      {{- end }}
      {{- end }}
  matchConditions:
    - name: someone-else-changes-what-muster-reads
      expression: >-
        (oldObject == null || object.metadata.?generation != oldObject.metadata.?generation ||
        object.metadata.?annotations != oldObject.metadata.?annotations ||
        object.metadata.?labels != oldObject.metadata.?labels ||
        object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences) &&
        {{ include "muster.isNotMuster" . }}
  variables:
    {{- include "muster.policyVariables" . | nindent 4 }}
    {{- include "muster.bookingVariable" . | nindent 4 }}
    - name: spec
      expression: {{ include "muster.specText" . | quote }}
    - name: specBefore
      expression: >-
        oldObject == null ? '' : {{ include "muster.specText" . | replace "object" "oldObject" }}
    # The entries of these two keys that the write adds, each as KEY":"VALUE". A search is dear, so most
    # specs are spared it. An empty name is nobody's, but `admitted` counts with any value, or one that is no text.
    - name: added
      expression: >-
        !(variables.spec.contains('muster.sh/user":') || variables.spec.contains('muster.sh/admitted":')) ? [] :
        variables.spec.findAll('muster[.]sh/(user":"[^"]+"|admitted":("[^"]*"|.))')
        .filter(entry, !variables.specBefore.contains(entry))
  validations:
    # A suspended job waits, and evicts, as the pods in this annotation would. No admission or quota has
    # seen pods that someone else writes there.
    - expression: >-
        !('muster.sh/suspended' in variables.after) ||
        variables.before[?'muster.sh/suspended'] == variables.after[?'muster.sh/suspended'] || variables.mayBind
      reason: Forbidden
      message: only Muster may set or change the annotation muster.sh/suspended; leave it out, or remove it
    {{- include "muster.bookingRules" . | nindent 4 }}
    # Some operators hand a job's own annotations down to its pods.
    - expression: >-
        (!variables.added.exists(entry, entry.startsWith('muster.sh/admitted')) &&
        (!('muster.sh/admitted' in variables.after) ||
        variables.before[?'muster.sh/admitted'] == variables.after[?'muster.sh/admitted'])) || variables.isDeputy
      reason: Forbidden
      message: only Muster may put the annotation muster.sh/admitted on a workload or in its pod template; leave it out
    - expression: >-
        ((variables.user == variables.userBefore || variables.user in ['', variables.writer]) &&
        variables.added.all(entry, !entry.startsWith('muster.sh/user') ||
        entry == 'muster.sh/user":"' + variables.writer + '"')) || variables.isDeputy
      {{- include "muster.foreignNameRefusal" . | nindent 6 }}
    # `kubectl create job --from` makes a CronJob the owner, also where no webhook adds the label.
    - expression: >-
        !({{ include "muster.isPerson" . }} &&
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind != 'CronJob')) ||
        variables.user == variables.writer ||
        !variables.spec.matches({{ include "muster.templatePattern" . }}) ||
        (!variables.hasNewOwner && variables.user == variables.userBefore &&
        variables.specBefore.matches({{ include "muster.templatePattern" . }})) || variables.isDeputy
      {{- include "muster.ownerRefusal" . | nindent 6 }}
---
{{ include "muster.policyBinding" (list . "muster-workloads") }}
{{- end }}
