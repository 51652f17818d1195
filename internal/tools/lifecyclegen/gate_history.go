package main

// What Kubernetes' sources do not tell about gates is here. Each row is
// model-labelled, and has a probe in pkg/kube/testdata that real API servers answer.

// oldGates had left Kubernetes before it kept lists. Each has the minor that
// brought it, and the first in which it was on by default, or 0.
var oldGates = map[string]struct{ first, on int }{
	"CSINodeExpandSecret":                 {25, 27},
	"CSIServiceAccountToken":              {20, 21},
	"CSIStorageCapacity":                  {19, 21},
	"CSIVolumeFSGroupPolicy":              {19, 20},
	"ConfigurableFSGroupPolicy":           {18, 20},
	"CronJobTimeZone":                     {24, 25},
	"CustomResourceValidationExpressions": {23, 25},
	"DaemonSetUpdateSurge":                {21, 22},
	"DownwardAPIHugePages":                {20, 23},
	"EndpointSliceNodeName":               {20, 21},
	"EndpointSliceTerminatingCondition":   {20, 22},
	"EvenPodsSpread":                      {16, 18},
	"ExpandedDNSConfig":                   {22, 26},
	"GRPCContainerProbe":                  {23, 24},
	"GenericEphemeralVolume":              {19, 21},
	"HPAContainerMetrics":                 {20, 27},
	"IPv6DualStack":                       {16, 21},
	"IdentifyPodOS":                       {23, 24},
	"ImmutableEphemeralVolumes":           {18, 19},
	"IndexedJob":                          {21, 22},
	"IngressClassNamespacedParams":        {21, 22},
	"MinDomainsInPodTopologySpread":       {24, 27},
	"MixedProtocolLBService":              {20, 24},
	"NetworkPolicyEndPort":                {21, 22},
	"NonPreemptingPriority":               {15, 19},
	"PodAffinityNamespaceSelector":        {21, 22},
	"PodHostIPs":                          {28, 29},
	"PodOverhead":                         {16, 18},
	"ProbeTerminationGracePeriod":         {21, 25},
	"ReadWriteOncePod":                    {22, 27},
	"SCTPSupport":                         {12, 19},
	"ServiceAppProtocol":                  {18, 19},
	"ServiceInternalTrafficPolicy":        {21, 22},
	"ServiceLBNodePortControl":            {20, 22},
	"ServiceLoadBalancerClass":            {21, 22},
	"ServiceTopology":                     {17, 0},
	"SetHostnameAsFQDN":                   {19, 20},
	"StartupProbe":                        {16, 18},
	"StatefulSetMinReadySeconds":          {22, 23},
	"SuspendJob":                          {21, 22},
	"TTLAfterFinished":                    {12, 21},
	"WindowsHostProcessContainers":        {22, 23},
	"WindowsRunAsUserName":                {16, 17},
	"ZeroLimitedNominalConcurrencyShares": {29, 30},
}

// fieldGates gives the gates of the fields whose comments name none, or one
// that guards something else.
var fieldGates = map[string]string{
	"Endpoint.hints": "TopologyAwareHints",
	"JSONSchemaProps.x-kubernetes-validations": "CustomResourceValidationExpressions",
	"Lifecycle.stopSignal":                     "ContainerStopSignals",
	"NetworkPolicyPort.endPort":                "NetworkPolicyEndPort",
	"PodSecurityContext.fsGroupChangePolicy":   "ConfigurableFSGroupPolicy",
	"PodSpec.setHostnameAsFQDN":                "SetHostnameAsFQDN",
	"ServiceSpec.ipFamily":                     "IPv6DualStack",
	"ServiceSpec.loadBalancerClass":            "ServiceLoadBalancerClass",
	"VolumeMount.recursiveReadOnly":            "RecursiveReadOnlyMounts",

	"HorizontalPodAutoscalerSpec.minReplicas":       "",
	"CELDeviceSelector.expression":                  "",
	"CustomResourceDefinitionSpec.selectableFields": "",
	"DeviceSubRequest.tolerations":                  "",
	"ExactDeviceRequest.tolerations":                "",
	"PodSecurityPolicySpec.allowedProcMountTypes":   "",
	"VolumeResourceRequirements.claims":             "",
	"MetricSpec.type":                               "",
	"SecurityContext.procMount":                     "",
	"ServiceSpec.clusterIPs":                        "",
}

// valueGates gives the gates of the constants that came later than their type.
// Any other such constant is accepted from the release that declares it.
var valueGates = map[string]string{
	"ContainerRestartPolicy.Never":                    "ContainerRestartRules",
	"ContainerRestartPolicy.OnFailure":                "ContainerRestartRules",
	"ContainerRestartRuleAction.RestartAllContainers": "RestartAllContainersOnContainerExits",
	"MetricSourceType.ContainerResource":              "HPAContainerMetrics",
	"PersistentVolumeAccessMode.ReadWriteOncePod":     "ReadWriteOncePod",
	"PodFailurePolicyAction.FailIndex":                "JobBackoffLimitPerIndex",
	"ResourceQuotaScope.CrossNamespacePodAffinity":    "PodAffinityNamespaceSelector",
	"StatefulSetUpdateStrategyType.Recreate":          "StatefulSetRecreateStrategy",
	"TolerationOperator.Gt":                           "TaintTolerationComparisonOperators",
	"TolerationOperator.Lt":                           "TaintTolerationComparisonOperators",
}
