apiVersion: v1
kind: Namespace
metadata:
  name: bundlectl-system
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host's network, and nothing else
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bundle-operator
  namespace: bundlectl-system
---
# Add-ons bring roles of their own, and nobody can grant what they do not hold.
# To hold one add-on to less, give its Addon a serviceAccount.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bundle-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, name: bundle-operator, namespace: bundlectl-system}
---
# GKE admits critical pods outside kube-system only where a quota covers them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: bundle-operator-critical-pods
  namespace: bundlectl-system
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
# For Prometheus to find the metrics.
apiVersion: v1
kind: Service
metadata:
  name: bundle-operator
  namespace: bundlectl-system
  labels: {app.kubernetes.io/name: bundle-operator}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: bundle-operator}
  ports:
  - {name: metrics, port: 9780}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bundle-operator
  namespace: bundlectl-system
  labels: {app.kubernetes.io/name: bundle-operator}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: bundle-operator}
  # The old pod stays until the new one has run this long, so a bad upgrade leaves
  # an operator to undo it. One that cannot reach its Addons exits sooner.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bundle-operator}
    spec:
      serviceAccountName: bundle-operator
      priorityClassName: system-cluster-critical
      # It may be the one to install the pod network and cluster DNS, so it
      # uses the node's, and runs on nodes that are not ready for want of them.
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
      - {key: node.kubernetes.io/not-ready, effect: NoSchedule, operator: Exists}
      - {key: node.kubernetes.io/network-unavailable, operator: Exists}
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      - {key: node.cilium.io/agent-not-ready, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      - {key: CriticalAddonsOnly, operator: Exists}
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: operator
        image: bundle-operator:0.2.0
        # Two pods may share a node's ports, so only the leader listens, and there are no probes.
        args: ["--metrics-listen=:9780", "--probe-listen="]
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - {name: HOME, value: /tmp}
        # For proxies, cloud credentials and, where there is no kube-proxy yet,
        # KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.
        envFrom:
        - secretRef: {name: bundle-operator-env, optional: true}
        resources:
          requests: {cpu: 20m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: tmp, emptyDir: {}}
# What follows is generated from internal/operator by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: addons.bundlectl.dev
spec:
  group: bundlectl.dev
  names:
    kind: Addon
    listKind: AddonList
    plural: addons
    singular: addon
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Sync
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Addon asks the operator to keep the add-on of its name installed.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            properties: {name: {type: string, maxLength: 63}}
            type: object
          spec:
            description: |-
              Spec says where the add-on comes from (one of catalog, url, git, oci and
              configMap), how it is customised and how it is installed.
            properties:
              adopt:
                description: Take over objects that kubectl or Helm installed.
                type: boolean
              catalog:
                description: 'The catalog to choose from: an oci://, s3://, gs://
                  or https:// address.'
                type: string
              channel:
                description: The channel to follow. The default is stable.
                type: string
              configMap:
                description: A bundle that `bundlectl render --format configmap` put
                  in the cluster.
                properties:
                  name:
                    description: The default is bundlectl.bundle.ADDON.
                    type: string
                  namespace:
                    description: The default is kube-system.
                    type: string
                type: object
              credentialsSecret:
                description: |-
                  A Secret in the operator's namespace that opens the catalog. Its keys are
                  token, or username and password, or .dockerconfigjson, or AWS_ACCESS_KEY_ID
                  and AWS_SECRET_ACCESS_KEY; and ca.crt, tls.crt and tls.key.
                type: string
              delete:
                description: Allow objects that hold data to be deleted once they
                  are no longer wanted.
                properties:
                  crds:
                    description: CRDs, and with them every resource of their kinds.
                    type: boolean
                  namespaces:
                    description: Namespaces, and with them all that they hold.
                    type: boolean
                  volumes:
                    description: Volume claims and volumes.
                    type: boolean
                type: object
              digest:
                description: The SHA-256 that the bytes at url must have.
                type: string
              enabled:
                description: The default is true. An add-on that is switched off is
                  removed.
                type: boolean
              git:
                description: A source in a git repository. The operator's image must
                  have git.
                properties:
                  path:
                    description: The source within the repository.
                    type: string
                  ref:
                    description: A branch, tag or full commit hash.
                    type: string
                  url:
                    description: The repository.
                    type: string
                required:
                - url
                type: object
              ignoreFields:
                description: Fields that are set when their object is created, and
                  then left to others.
                items:
                  description: IgnoredFields names fields of some of the add-on's
                    objects.
                  properties:
                    paths:
                      description: JSON pointers, in which a list's item is an index,
                        name=NAME or *.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    target:
                      description: Target selects objects as kustomize does.
                      properties:
                        annotationSelector:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        labelSelector:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        version:
                          type: string
                      type: object
                  required:
                  - paths
                  - target
                  type: object
                type: array
              imageRegistry:
                description: Rewrite every image reference to this HOST/PATH.
                type: string
              interval:
                description: How often the source is checked. The default is 5m.
                type: string
              labels:
                additionalProperties:
                  type: string
                description: Labels for every object, but not for pod templates or
                  selectors.
                type: object
              namespace:
                description: Move the add-on to this namespace.
                type: string
              noHooks:
                description: Run no hooks.
                type: boolean
              oci:
                description: 'A bundle in a registry: oci://HOST/PATH:TAG or oci://HOST/PATH@DIGEST.'
                type: string
              parameters:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: 'Values for the parameters that the bundle declares:
                  strings, integers or booleans.'
                type: object
              parametersFrom:
                description: |-
                  ConfigMaps in the operator's namespace whose keys are values for parameters. Keys
                  that no parameter has are ignored. A later ConfigMap wins, and parameters wins over all.
                items:
                  description: ParameterSource names a ConfigMap.
                  properties:
                    name:
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                type: array
              patches:
                description: Patches, applied in order. One that matches nothing is
                  an error.
                items:
                  description: Patch changes some of the add-on's objects.
                  properties:
                    patch:
                      description: A strategic-merge patch or a JSON patch, as YAML
                        or JSON text.
                      type: string
                    target:
                      description: Target selects objects as kustomize does.
                      properties:
                        annotationSelector:
                          type: string
                        group:
                          type: string
                        kind:
                          type: string
                        labelSelector:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        version:
                          type: string
                      type: object
                  type: object
                type: array
              plainHTTP:
                description: Use plain HTTP with a registry.
                type: boolean
              protect:
                description: Deny others' edits to the add-on's objects. Needs Kubernetes
                  1.30.
                type: boolean
              protectExcept:
                description: Further users who may edit them.
                items:
                  type: string
                type: array
              recreate:
                description: Delete an object and create it again when an immutable
                  field changes.
                type: boolean
              requires:
                description: Add-ons to wait for, beside those that the bundle names.
                items:
                  description: Requirement names an add-on, and optionally a range
                    of its versions.
                  properties:
                    name:
                      type: string
                    version:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              rollbackOnFailure:
                description: Go back to the last healthy version when a change fails,
                  and do not try that change again.
                type: boolean
              secrets:
                description: Secrets that are generated in the cluster once, and kept
                  across upgrades.
                items:
                  description: Secret declares a Secret whose values are generated
                    in the cluster.
                  properties:
                    certificate:
                      description: Fills ca.crt, tls.crt and tls.key.
                      properties:
                        caKey:
                          description: The default is ca.crt.
                          type: string
                        certKey:
                          description: The default is tls.crt.
                          type: string
                        commonName:
                          description: The default is the Secret's name.
                          type: string
                        dnsNames:
                          items:
                            type: string
                          type: array
                        ipAddresses:
                          items:
                            type: string
                          type: array
                        isCA:
                          description: Make it a self-signed CA, which other Secrets
                            may name as their issuer.
                          type: boolean
                        issuer:
                          description: The generated Secret, listed before this one,
                            whose CA signs it.
                          type: string
                        keyKey:
                          description: The default is tls.key.
                          type: string
                        selfSigned:
                          type: boolean
                        service:
                          description: The Service that it is for. Webhooks and APIServices
                            that call it get the CA.
                          type: string
                        validFor:
                          description: A duration such as 365d. The default is ten
                            years.
                          type: string
                      type: object
                    name:
                      type: string
                    namespace:
                      description: The default is the namespace of the add-on's workloads.
                      type: string
                    random:
                      description: Keys that get random letters and digits.
                      items:
                        description: Random is one random value.
                        properties:
                          alphabet:
                            description: The characters to choose from. The default
                              is letters and digits.
                            type: string
                          format:
                            description: base64 encodes the characters, and uuid gives
                              a UUID in their place.
                            type: string
                          key:
                            type: string
                          length:
                            description: The default is 32.
                            maximum: 4096
                            minimum: 8
                            type: integer
                        required:
                        - key
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                type: array
              serviceAccount:
                description: The NAMESPACE/NAME to impersonate, such as the one that
                  `bundlectl rbac` prints.
                pattern: ^[a-z0-9-]+/[a-z0-9.-]+$
                type: string
              suspend:
                description: Stop all changes, and remove the protection. Health is
                  still reported.
                type: boolean
              timeout:
                description: How long a change, or a hook, may take before it counts
                  as failed. The default is 10m.
                type: string
              trust:
                description: Accept only heads that are signed.
                properties:
                  allowExpiredFor:
                    description: How long past its expiry a head is accepted, such
                      as 180d.
                    type: string
                  minSequence:
                    description: The lowest sequence accepted.
                    format: int64
                    maximum: 9007199254740991
                    minimum: 0
                    type: integer
                  origin:
                    description: The only origin accepted.
                    type: string
                  secret:
                    description: A Secret in the operator's namespace whose values
                      are public keys.
                    minLength: 1
                    type: string
                required:
                - secret
                type: object
              url:
                description: The https address of a manifest or a packed bundle.
                type: string
              version:
                description: A range, or an exact version, which pins the add-on.
                type: string
            type: object
          status:
            description: Status is what the operator last found.
            properties:
              changes:
                additionalProperties:
                  items:
                    description: Change identifies one write to a channel.
                    properties:
                      id:
                        type: string
                      until:
                        format: int64
                        type: integer
                    required:
                    - id
                    - until
                    type: object
                  type: array
                description: The latest changes that each of those sequences includes.
                  A head that lacks one is refused.
                type: object
              conditions:
                description: Healthy is about what runs, and Synced about whether
                  that is what the spec asks for.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              contested:
                description: The fields that another manager keeps changing, and the
                  operator keeps setting back.
                items:
                  type: string
                type: array
              dependencies:
                description: The add-ons that were installed for it.
                items:
                  type: string
                type: array
              digest:
                description: The digest of the installed bundle.
                type: string
              errors:
                description: The errors of the last attempt.
                items:
                  type: string
                type: array
              held:
                description: Why that version stays although the channel's pick is
                  older.
                type: string
              kubernetes:
                description: The cluster version that it was chosen for.
                type: string
              observedGeneration:
                description: The generation that this status is for.
                format: int64
                type: integer
              rerunJobs:
                description: The value of the annotation bundlectl.dev/rerun-jobs
                  that was last acted on.
                type: string
              sequence:
                description: The highest sequence seen of the channel.
                format: int64
                type: integer
              sequences:
                additionalProperties:
                  format: int64
                  type: integer
                description: The highest sequence for each origin, channel and set
                  of trusted keys. A head below it is refused.
                type: object
              since:
                description: When the version, or the reason of the Healthy condition,
                  last changed.
                format: date-time
                type: string
              version:
                description: The installed version.
                type: string
              warnings:
                description: The warnings of the last resolution.
                items:
                  type: string
                type: array
              yanked:
                description: Why the installed version is yanked, if it is.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
