global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: lathe
    # A service's name has an address for each of its replicas.
    dns_sd_configs:
      - { names: [coordinator, worker, gateway], type: A, port: 7601 }
