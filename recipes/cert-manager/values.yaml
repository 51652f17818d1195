# The chart leaves its CRDs out unless asked.
crds:
  enabled: true
