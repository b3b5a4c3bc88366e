# kubectl apply -k deploy. Make the secret first: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tidemark
resources: [kubernetes.yaml]
images:
  - name: tidemark
    newName: registry.example.com/tidemark
    newTag: 0.1.0
# Its name holds a digest, so a changed configuration replaces the pods.
configMapGenerator:
  - name: tidemark
    files: [config/tidemark.json]
