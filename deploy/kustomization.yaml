resources: [install.yaml]
