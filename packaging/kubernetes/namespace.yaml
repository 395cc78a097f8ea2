apiVersion: v1
kind: Namespace
metadata:
  name: cellblock
  labels:
    # The other levels forbid the three settings that let a pod build jails. Run nothing else here.
    pod-security.kubernetes.io/enforce: privileged
