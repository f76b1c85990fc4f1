# Gives the pods of ../app.yaml a public address, and offers it to Traffic Manager. Apply it to every member that serves.
apiVersion: v1
kind: Service
metadata:
  name: hello-public
  namespace: demo
  annotations:
    # Each cluster needs a label of its own, which must be unique in its Azure region.
    service.beta.kubernetes.io/azure-dns-label-name: hello-west
spec:
  type: LoadBalancer
  selector:
    app: hello
  ports:
  - name: http
    port: 80
    targetPort: 8080
---
apiVersion: networking.fleet.azure.com/v1beta1
kind: ServiceExport
metadata:
  name: hello-public
  namespace: demo
  annotations:
    networking.fleet.azure.com/weight: "100"
