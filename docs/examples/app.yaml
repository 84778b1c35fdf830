# Runs app.py once. It gets the role's Secret, and nothing else of the cluster.
apiVersion: batch/v1
kind: Job
metadata:
  name: app
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: python:3.11-slim
          command: [sh, -c, pip install --quiet cassandra-driver && python /app/app.py /login]
          volumeMounts:
            - {name: app, mountPath: /app}
            - {name: login, mountPath: /login}
      volumes:
        - {name: app, configMap: {name: app}}
        - {name: login, secret: {secretName: checkout-login}}
