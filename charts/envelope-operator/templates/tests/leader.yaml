apiVersion: v1
kind: Pod
metadata:
  name: {{ include "envelope.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "envelope.pod" . | nindent 2 }}
  containers:
    - name: test
      {{- include "envelope.image" . | nindent 6 }}
      # A replica leads only once it holds the Lease and has read every kind that it watches.
      command:
        - python
        - -c
        - |
          import socket, sys, time, urllib.request
          for _ in range(30):
              try:
                  replicas = {found[4][0] for found in socket.getaddrinfo(sys.argv[1], 9090)}
                  pages = [urllib.request.urlopen(f"http://{ip}:9090", timeout=5).read().decode() for ip in replicas]
                  if sum("\nenvelope_leader 1.0" in page for page in pages) == 1:
                      sys.exit()
              except OSError as error:
                  print(error)
              time.sleep(2)
          sys.exit("no replica of the operator leads")
        - {{ include "envelope.name" . }}.{{ .Release.Namespace }}.svc
