# Run by `make test-alerts`, which puts the PrometheusRule's spec in rules.yaml.
rule_files: [rules.yaml]
tests:
  - name: a request that waits fires once it is old, and clears when it is done
    interval: 1m
    input_series:
      - series: machine_handover_oldest_request_age_seconds{namespace="ns"}
        values: 0+60x30 0x5
      - series: machine_handover_requests{namespace="ns",kind="MachineSet",reason="Waiting"}
        values: 1x30 0x5
    alert_rule_test:
      - {alertname: MachineHandoverRequestStuck, eval_time: 25m}
      - alertname: MachineHandoverRequestStuck
        eval_time: 26m
        exp_alerts:
          - exp_labels: {namespace: ns, severity: warning}
            exp_annotations:
              summary: A handover was requested and has not finished.
              description: The oldest request has stood for over 15 minutes. "oc handover status" says what it waits for.
              runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandoverrequeststuck
      - {alertname: MachineHandoverRequestRefused, eval_time: 26m}
      - {alertname: MachineHandoverRequestStuck, eval_time: 32m}

  - name: a refused request fires its own alert only
    interval: 1m
    input_series:
      - series: machine_handover_oldest_request_age_seconds{namespace="ns"}
        values: 0+60x40
      - series: machine_handover_requests{namespace="ns",kind="Machine",reason="Refused"}
        values: 2x40
      - series: machine_handover_requests{namespace="ns",kind="Machine",reason="Waiting"}
        values: 0x40
    alert_rule_test:
      - {alertname: MachineHandoverRequestRefused, eval_time: 4m}
      - alertname: MachineHandoverRequestRefused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: ns, kind: Machine, severity: warning}
            exp_annotations:
              summary: A handover was refused.
              description: "Refused requests for a Machine: 2. The condition Handover names the cause."
              runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandoverrequestrefused
      - {alertname: MachineHandoverRequestStuck, eval_time: 40m}

  - name: a lasting sync failure fires though its reason changes, and a passing one does not
    interval: 1m
    input_series:
      - series: machine_handover_unsynchronized_objects{namespace="ns",kind="Machine",reason="FailedToCreateCAPIMachine"}
        values: 1x14 0x25
      - series: machine_handover_unsynchronized_objects{namespace="ns",kind="Machine",reason="FailedToUpdateCAPIMachine"}
        values: 0x14 1x25
      - series: machine_handover_unsynchronized_objects{namespace="ns",kind="MachineSet",reason="FailedToUpdateCAPIMachineSet"}
        values: 1x20 0x19
    alert_rule_test:
      - {alertname: MachineHandoverSyncFailing, eval_time: 29m}
      - alertname: MachineHandoverSyncFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {namespace: ns, kind: Machine, severity: warning}
            exp_annotations:
              summary: Mirrors are out of step with their authority.
              description: "Unsynchronized objects of kind Machine: 1. The condition Synchronized names the cause."
              runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandoversyncfailing

  - name: a controller is down when it is missing, stops or does not lead, and not when a standby takes over
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="machine-handover-mapi-machine",pod="a"}
        values: 1x4 stale
      - series: leader_election_master_status{job="machine-handover-mapi-machine",pod="b"}
        values: 0x5 1x9 stale
      - series: leader_election_master_status{job="machine-handover-sync",pod="c"}
        values: 1x15 0x10
      - series: leader_election_master_status{job="machine-handover-migrate",pod="d"}
        values: _x3 1x12 stale
    alert_rule_test:
      - {alertname: MachineHandoverControllerDown, eval_time: 11m}
      - {alertname: MachineHandoverControllerDown, eval_time: 20m}
      - alertname: MachineHandoverControllerDown
        eval_time: 21m
        exp_alerts:
          - exp_labels: {namespace: openshift-machine-api, job: machine-handover-mapi-machine, severity: critical}
            exp_annotations:
              summary: mapi-machine has no leader.
              description: Machines under MachineAPI are not launched, drained or deleted.
              runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandovercontrollerdown
          - exp_labels: {namespace: openshift-machine-api, job: machine-handover-sync, severity: warning}
            exp_annotations:
              summary: sync has no leader.
              description: Mirrors fall behind, and their deletions are not forwarded.
              runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandovercontrollerdown
          - exp_labels: {namespace: openshift-machine-api, job: machine-handover-migrate, severity: warning}
            exp_annotations:
              summary: migrate has no leader.
              description: Requests are not carried out.
              runbook_url: https://github.com/machine-handover/machine-handover/blob/main/docs/runbook.md#machinehandovercontrollerdown
