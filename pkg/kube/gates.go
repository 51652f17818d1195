package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	// ErrUnknownGate marks a name that is no feature gate of any release that the table covers.
	ErrUnknownGate = errors.New("not a feature gate")
	// ErrNeedsGate marks objects that only a cluster with a further feature gate accepts.
	ErrNeedsGate = errors.New("needs a feature gate")
)

// Options says more about the objects, and about the clusters that they are for.
type Options struct {
	// OptionalFields are those that a cluster may drop. Each is a field's name or
	// the end of its path, without indices: hostUsers, or containers.restartPolicy.
	OptionalFields []string
	// FeatureGates are on in every cluster that has them, whatever the default.
	FeatureGates []string
}

// ParseFeatureGates reads gates that are on, as NAME or NAME=true, and returns their names sorted.
func ParseFeatureGates(gates []string) ([]string, error) {
	var names []string
	for _, text := range gates {
		name, value, _ := strings.Cut(strings.TrimSpace(text), "=")
		if value != "" && !strings.EqualFold(value, "true") {
			return nil, fmt.Errorf("%.80q: name only the feature gates that are on, as NAME or NAME=true", text)
		}
		if _, known := lifecycle().gates[name]; !known {
			return nil, fmt.Errorf(
				"%.80q is %w that this release knows, up to Kubernetes %s: check its spelling and case",
				name, ErrUnknownGate, Minor(NewestMinor()))
		}
		names = append(names, name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// gate holds the minors that have a feature gate, and those in which it is on by default.
type gate struct{ exists, on minors }

// enabled returns the minors in which all of some gates are on.
func (in *inspector) enabled(gates []string) minors {
	all := allMinors
	for _, name := range gates {
		if g := in.table.gates[name]; slices.Contains(in.options.FeatureGates, name) {
			all &= g.exists
		} else {
			all &= g.on
		}
	}
	return all
}

// hints are the gated fields that only tune how something is scheduled or run,
// so that an add-on works where a cluster drops them. Where a value is given,
// it is what such a cluster does anyway, and only that value is a hint.
// The list is model-labelled.
var hints = map[string]any{
	"CSIDriverSpec.nodeAllocatableUpdatePeriodSeconds": nil,
	"CSIDriverSpec.seLinuxMount":                       nil,
	"Container.resizePolicy":                           nil,
	"HPAScalingRules.tolerance":                        nil,
	"JSONSchemaProps.x-kubernetes-validations":         nil,
	"PodSecurityContext.fsGroupChangePolicy":           nil,
	"RollingUpdateStatefulSetStrategy.maxUnavailable":  nil,
	"ServiceSpec.trafficDistribution":                  nil,
	"StatefulSetSpec.minReadySeconds":                  nil,
	"TopologySpreadConstraint.matchLabelKeys":          nil,
	"TopologySpreadConstraint.minDomains":              nil,
	"TopologySpreadConstraint.nodeAffinityPolicy":      nil,
	"TopologySpreadConstraint.nodeTaintsPolicy":        nil,

	"CSIDriverSpec.requiresRepublish":           false,
	"CSIDriverSpec.storageCapacity":             false,
	"JobSpec.completionMode":                    "NonIndexed",
	"JobSpec.suspend":                           false,
	"PodSpec.hostUsers":                         true,
	"PodSpec.setHostnameAsFQDN":                 false,
	"RollingUpdateDaemonSet.maxSurge":           int64(0),
	"ServiceSpec.allocateLoadBalancerNodePorts": true,
	"ServiceSpec.internalTrafficPolicy":         "Cluster",
	"ServiceSpec.ipFamilyPolicy":                "SingleStack",
}

// indispensable are the gated fields without which their object is refused, so
// that no bundle can make them optional.
var indispensable = []string{
	"EndpointPort.appProtocol", "EnvVarSource.fileKeyRef", "LifecycleHandler.sleep", "MetricSpec.containerResource",
	"Probe.grpc", "ResourceSliceSpec.perDeviceNodeSelection", "RollingUpdateDaemonSet.maxSurge",
	"ServicePort.appProtocol", "ValidationRule.optionalOldSelf", "Volume.ephemeral", "Volume.image",
	"WindowsSecurityContextOptions.hostProcess",
}

// mayDrop reports whether the objects work where a cluster drops the field at the present path.
func (in *inspector) mayDrop(name string, value any) bool {
	optional := false
	for _, keys := range in.options.OptionalFields {
		if !slices.Contains(indispensable, name) && in.path.endsWith(keys) {
			optional, in.usedOptional[keys] = true, true
		}
	}
	harmless, isHint := hints[name]
	return optional || isHint && (harmless == nil || harmless == value)
}
