# See docs/deployment.md. The secret "cellblock" is not here: create it with the key "token".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cellblock

resources:
  - namespace.yaml
  - services.yaml
  - statefulset.yaml
  - disruption-budget.yaml
  - network-policy.yaml

# Its name follows its content, so a change to the config replaces the pods.
configMapGenerator:
  - name: cellblock
    files: [config.json]

# Set these to where you pushed the image of packaging/Containerfile.
images:
  - name: cellblock
    newName: localhost/cellblock
    newTag: latest
