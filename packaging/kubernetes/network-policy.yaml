# A jail has no network. This confines the pod around it, and with it the sessions' proxies: a
# profile that allows hosts needs an egress rule for them here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cellblock
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: cellblock
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: cellblock
        - namespaceSelector:
            matchLabels:
              cellblock-client: "true"
      ports:
        - {protocol: TCP, port: 9888}
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: cellblock
      ports:
        - {protocol: TCP, port: 9888}
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
