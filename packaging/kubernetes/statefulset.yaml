# Each pod is one node. Its kernels run in its container, and end with it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cellblock
spec:
  replicas: 3
  serviceName: cellblock-nodes
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: cellblock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cellblock
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false # procMount: Unmasked requires it
      terminationGracePeriodSeconds: 600 # how long sessions may keep a pod that is to go
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch # or each start would open up the files' modes
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: cellblock
      containers:
        - name: cellblock
          image: cellblock
          args:
            - serve
            - --listen=0.0.0.0:9888
            - --config=/etc/cellblock/config.json
            - --state-dir=/var/lib/cellblock/state
            - --node=$(POD_NAME)
            - --peers=dns:cellblock-nodes.$(POD_NAMESPACE).svc.cluster.local:9888
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: CELLBLOCK_TOKEN
              valueFrom: {secretKeyRef: {name: cellblock, key: token}}
          ports:
            - {name: http, containerPort: 9888}

          # Keep memory above the config's max_memory_mb: passing it ends all the pod's sessions.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}

          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            # The defaults forbid a jail its namespaces, its mounts and its /proc. Kernels run
            # under cellblock's own seccomp filter.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked

          # /readyz fails on a full node. Were it the readiness probe, a full cluster would have no
          # endpoints, and nobody could use or end a running session.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 10

          # Hand the sessions to the other pods. Running cells get half of the grace period, and
          # its last 90 s are left for the gateway to save what could not move.
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    ends=$(($(date +%s) + 510))
                    until [ "$(date +%s)" -ge $ends ] ||
                        echo "Authorization: Bearer $CELLBLOCK_TOKEN" |
                        curl -sS -m 10 -H @- -X PUT -d '{"move": true, "wait_s": 300}' \
                            http://127.0.0.1:9888/v1/drain |
                        grep -q '"sessions": *0,.*"finished": *true'
                    do sleep 2; done

          volumeMounts:
            - {name: state, mountPath: /var/lib/cellblock}
            - {name: config, mountPath: /etc/cellblock, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: cellblock}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
