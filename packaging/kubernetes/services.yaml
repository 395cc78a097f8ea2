# For clients. Any pod takes any request, and passes it to the session's owner.
apiVersion: v1
kind: Service
metadata:
  name: cellblock
spec:
  selector:
    app.kubernetes.io/name: cellblock
  ports:
    - {name: http, port: 9888, targetPort: http}
---
# For the pods to find one another. One that is on its way out must stay listed.
apiVersion: v1
kind: Service
metadata:
  name: cellblock-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: cellblock
  ports:
    - {name: http, port: 9888, targetPort: http}
