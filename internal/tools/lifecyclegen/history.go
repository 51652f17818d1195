package main

import (
	"fmt"
	"strings"
)

// The dates below were compared with the discovery and OpenAPI documents of
// real API servers 1.17, 1.18 and 1.20 to 1.25. Those leave open whether a
// thing came in 1.16 or 1.17, and in 1.19 or 1.20; there the choice is
// model-labelled.

// arrivals dates the kinds and fields that came in a minor whose release is
// not read. Without a date, one counts from the next release that is read, or
// from the start if the module's oldest release has it.
var arrivals = map[string]int{
	"apiextensions/v1.CustomResourceDefinition": 16,
	"discovery/v1alpha1.EndpointSlice":          16,

	"apiextensions/v1.JSONSchemaProps.x-kubernetes-map-type":      17,
	"apiextensions/v1beta1.JSONSchemaProps.x-kubernetes-map-type": 17,
	"core/v1.ServiceSpec.topologyKeys":                            17,
	"discovery/v1beta1.EndpointSlice":                             17,

	"autoscaling/v2beta2.HorizontalPodAutoscalerSpec.behavior":      18,
	"certificates/v1beta1.CertificateSigningRequestSpec.signerName": 18,
	"core/v1.ConfigMap.immutable":                                   18,
	"core/v1.EndpointPort.appProtocol":                              18,
	"core/v1.PodSecurityContext.fsGroupChangePolicy":                18,
	"core/v1.Secret.immutable":                                      18,
	"core/v1.ServicePort.appProtocol":                               18,
	"extensions/v1beta1.HTTPIngressPath.pathType":                   18,
	"extensions/v1beta1.IngressBackend.resource":                    18,
	"extensions/v1beta1.IngressSpec.ingressClassName":               18,
	"networking/v1beta1.HTTPIngressPath.pathType":                   18,
	"networking/v1beta1.IngressBackend.resource":                    18,
	"networking/v1beta1.IngressSpec.ingressClassName":               18,

	"apiextensions/v1.CustomResourceDefinitionVersion.deprecated":                19,
	"apiextensions/v1.CustomResourceDefinitionVersion.deprecationWarning":        19,
	"apiextensions/v1beta1.CustomResourceDefinitionVersion.deprecated":           19,
	"apiextensions/v1beta1.CustomResourceDefinitionVersion.deprecationWarning":   19,
	"certificates/v1beta1.CertificateSigningRequestCondition.lastTransitionTime": 19,
	"certificates/v1beta1.CertificateSigningRequestCondition.status":             19,
	"core/v1.PodSecurityContext.seccompProfile":                                  19,
	"core/v1.PodSpec.setHostnameAsFQDN":                                          19,
	"core/v1.SecurityContext.seccompProfile":                                     19,
	"core/v1.VolumeSource.ephemeral":                                             19,
	"storage/v1.CSIDriverSpec.fsGroupPolicy":                                     19,
	"storage/v1.CSIDriverSpec.storageCapacity":                                   19,
	"storage/v1beta1.CSIDriverSpec.fsGroupPolicy":                                19,
	"storage/v1beta1.CSIDriverSpec.storageCapacity":                              19,

	"storage/v1.CSIDriverSpec.requiresRepublish": 20,
	"storage/v1.CSIDriverSpec.tokenRequests":     20,

	"apiextensions/v1.JSONSchemaProps.x-kubernetes-validations":      23,
	"apiextensions/v1beta1.JSONSchemaProps.x-kubernetes-validations": 23,
}

// removals dates the kinds and fields that went in a minor whose release is
// not read, and the kinds whose types outlived them without a marker.
var removals = map[string]int{
	"auditregistration/v1alpha1.AuditSink": 19,
	"core/v1.EventSeries.state":            19,
	"events/v1beta1.EventSeries.state":     19,

	"core/v1.ServiceSpec.ipFamily": 20,
	"settings/v1alpha1.PodPreset":  20,

	"rbac/v1alpha1.ClusterRole":         23,
	"rbac/v1alpha1.ClusterRoleBinding":  23,
	"rbac/v1alpha1.Role":                23,
	"rbac/v1alpha1.RoleBinding":         23,
	"scheduling/v1alpha1.PriorityClass": 23,
	"storage/v1alpha1.VolumeAttachment": 23,

	"node/v1alpha1.RuntimeClass": 24,
}

// checkHistory fails on a date for something that no release has, which can
// only be a slip of the pen.
func checkHistory(tl timeline) error {
	for _, dates := range []map[string]int{arrivals, removals} {
		for key := range dates {
			pkg, rest, _ := strings.Cut(key, ".")
			typeName, field, _ := strings.Cut(rest, ".")
			found := false
			if d := tl[pkg+"."+typeName]; d != nil {
				for _, t := range d.byMinor {
					_, has := t.fields[field]
					found = found || has || field == "" && t.apiVersion != ""
				}
			}
			if !found {
				return fmt.Errorf("history.go dates %s, which no release has", key)
			}
		}
	}
	return nil
}
