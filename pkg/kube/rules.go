package kube

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"bundlectl.dev/pkg/manifest"
)

// rule is a use of a field that not every release with the field accepts.
type rule struct {
	// what names the use, after "uses".
	what string
	// gate guards it. Without one, minors are those that accept it.
	gate, minors string
	applies      func(value any, at fieldPath) bool
}

// rules holds, by TYPE.FIELD, what Kubernetes has only in its validation code,
// from which nothing can be generated. Each has a probe in testdata.
var rules = map[string][]rule{
	"Container.restartPolicy": {
		{"a restart policy outside an init container", "ContainerRestartRules", "", under("containers.restartPolicy")},
	},
	"ContainerPort.protocol":                     {sctp},
	"CronJobSpec.schedule":                       {{"a time zone", "", "22-29", matches(`TZ`)}},
	"EnvFromSource.prefix":                       {relaxedEnvName},
	"EnvVar.name":                                {relaxedEnvName},
	"HorizontalPodAutoscalerSpec.minReplicas":    {{"the value 0", "HPAScaleToZero", "", isZero}},
	"HorizontalPodAutoscalerSpec.scaleTargetRef": {{"a target with no API group", "", "-34", hasNoAPIGroup}},
	"IngressServiceBackend.name":                 {{leadingDigit, "RelaxedServiceNameValidation", "", matches(`^\d`)}},
	"LimitedPriorityLevelConfiguration.nominalConcurrencyShares": {
		{"the value 0", "ZeroLimitedNominalConcurrencyShares", "", isZero},
	},
	"NetworkPolicyPort.protocol": {sctp},
	"ObjectFieldSelector.fieldPath": {
		{"status.hostIPs", "PodHostIPs", "", matches(`^status\.hostIPs$`)},
		{"status.podIPs", "", "17-", matches(`^status\.podIPs$`)},
	},
	"ObjectMeta.name": {
		{leadingDigit, "RelaxedServiceNameValidation", "", nameOf("Service", `^\d`)},
		{"a name with a dot", "", "-27", nameOf("StatefulSet", `\.`)},
	},
	"PodDNSConfig.searches": {
		{"more than 6 domains or 256 characters", "ExpandedDNSConfig", "", isLongSearchList},
		{"an underscore or a lone dot", "RelaxedDNSSearchValidation", "", matches(`_|^\.$`)},
	},
	"PodSecurityContext.seLinuxChangePolicy": {{"the value MountOption", "SELinuxMount", "", matches(`^MountOption$`)}},
	"PodSpec.hostUsers": {
		{"a user namespace on the host's network", "UserNamespacesHostNetworkSupport", "", isOnHostNetwork},
	},
	"ResourceFieldSelector.resource":    {{"huge pages", "DownwardAPIHugePages", "", matches(`\.hugepages-`)}},
	"SecretReference.name":              {{"a name with a dot or over 63 characters", "", "27-", isRelaxedCSISecretName}},
	"SecurityContext.procMount":         {{"the value Unmasked", "ProcMountType", "", matches(`^Unmasked$`)}},
	"ServicePort.protocol":              {sctp},
	"ServiceSpec.externalTrafficPolicy": {{"a policy for a ClusterIP Service", "", "29-", isOfClusterIPService}},
	"ServiceSpec.ports": {
		{"several protocols on one load balancer", "MixedProtocolLBService", "", isMixedLoadBalancer},
	},
	"ServiceSpec.trafficDistribution": {
		{"a PreferSame value", "PreferSameTrafficDistribution", "", matches(`^PreferSame(Zone|Node)$`)},
	},
	"SleepAction.seconds":                  {{"the value 0", "PodLifecycleSleepActionAllowZero", "", isZero}},
	"StatefulSetSpec.serviceName":          {{"a name that is no DNS label", "", "-33", matches(`^[^$]*[.A-Z_][^$]*$`)}},
	"StatefulSetSpec.volumeClaimTemplates": {{"a claim with no access mode or size", "", "-34", hasIncompleteClaim}},
	"Sysctl.name": {
		{"a slash", "", "25-", matches(`/`)},
		{"a network setting on the host's network", "", "-29", isSysctlOfHostNetwork},
	},
}

const leadingDigit = "a name that starts with a digit"

var (
	sctp = rule{"SCTP", "SCTPSupport", "", matches(`^SCTP$`)}
	// A parameter's placeholder says nothing of the name that it will be.
	relaxedEnvName = rule{
		"a name with other characters than letters, digits and -._, or a leading digit",
		"RelaxedEnvironmentVariableValidation", "",
		func(value any, _ fieldPath) bool {
			name, _ := value.(string)
			return name != "" && !isStrictEnvName(name, nil) && !strings.Contains(name, "${")
		},
	}
	isStrictEnvName = matches(`^[-._a-zA-Z][-._a-zA-Z0-9]*$`)
)

// matches tests a string, or each of a list of strings.
func matches(pattern string) func(any, fieldPath) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(value any, _ fieldPath) bool {
		return slices.ContainsFunc(stringsOf(value), compiled().MatchString)
	}
}

func stringsOf(value any) (texts []string) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func under(keys string) func(any, fieldPath) bool {
	return func(_ any, at fieldPath) bool { return at.endsWith(keys) }
}

func isZero(value any, _ fieldPath) bool { return value == int64(0) }

// nameOf tests the name of an object of one kind.
func nameOf(kind, pattern string) func(any, fieldPath) bool {
	test := matches(pattern)
	return func(value any, at fieldPath) bool {
		return len(at) == 2 && at[0].from["kind"] == kind && test(value, at)
	}
}

func hasNoAPIGroup(value any, _ fieldPath) bool {
	fields, _ := value.(map[string]any)
	target := manifest.Object{Content: fields}
	return target.Group() == "" && target.Kind() != "ReplicationController" &&
		!strings.Contains(target.APIVersion(), "$")
}

func hasIncompleteClaim(value any, _ fieldPath) bool {
	claims, _ := value.([]any)
	return slices.ContainsFunc(claims, func(item any) bool {
		fields, _ := item.(map[string]any)
		claim := manifest.Object{Content: fields}
		return isEmpty(claim.Get("spec", "accessModes")) ||
			isEmpty(claim.Get("spec", "resources", "requests", "storage"))
	})
}

func isSysctlOfHostNetwork(value any, at fieldPath) bool {
	name, _ := value.(string)
	return (strings.HasPrefix(name, "net.") || strings.HasPrefix(name, "net/")) && at.holder(2)["hostNetwork"] == true
}

func isOfClusterIPService(_ any, at fieldPath) bool {
	spec := at.holder(0)
	return (spec["type"] == nil || spec["type"] == "ClusterIP") && !isEmpty(spec["externalIPs"])
}

func isRelaxedCSISecretName(value any, at fieldPath) bool {
	name, _ := value.(string)
	return strings.HasPrefix(at.String(), "spec.csi.") && (len(name) > 63 || strings.Contains(name, "."))
}

func isLongSearchList(value any, _ fieldPath) bool {
	domains := stringsOf(value)
	return len(domains) > 6 || len(strings.Join(domains, " ")) > 256
}

func isOnHostNetwork(value any, at fieldPath) bool {
	return value == false && at.holder(0)["hostNetwork"] == true
}

func isMixedLoadBalancer(value any, at fieldPath) bool {
	ports, _ := value.([]any)
	protocols := map[string]bool{}
	for _, port := range ports {
		fields, _ := port.(map[string]any)
		protocol, _ := fields["protocol"].(string)
		protocols[cmp.Or(protocol, "TCP")] = true
	}
	return len(protocols) > 1 && at.holder(0)["type"] == "LoadBalancer"
}
