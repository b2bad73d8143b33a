# A cluster on AWS for `ray up`, which gives every node this machine's Ray token. Fill in the three ids.
# The nodes have no public address, so launch from inside the VPC or through a VPN. See docs/clusters.md.
cluster_name: isac
max_workers: 16
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true

auth:
  ssh_user: ubuntu

available_node_types:
  head:
    resources: { CPU: 0 }
    node_config: &machine
      InstanceType: m7i.xlarge
      ImageId: ami-00000000000000000 # Ubuntu 24.04.
      NetworkInterfaces:
        - DeviceIndex: 0
          AssociatePublicIpAddress: false
          SubnetId: subnet-00000000000000000 # Private, with a route out for apt and pip.
          Groups: [sg-00000000000000000] # Admits its own members, and SSH from you.
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 50 }
  simulators:
    min_workers: 0
    max_workers: 16
    resources: { CPU: 16 }
    node_config:
      <<: *machine
      InstanceType: c7i.4xlarge
      InstanceMarketOptions: { MarketType: spot }
head_node_type: head

file_mounts:
  ~/wheel: dist
  ~/requirements.lock: requirements.lock

setup_commands:
  - sudo apt-get update -qq && sudo apt-get install -y -qq python3-venv
  # Ubuntu's own Python is too old, so uv fetches one.
  - python3 -m venv ~/uv && ~/uv/bin/pip install uv
  - ~/uv/bin/uv venv --allow-existing --seed --python 3.14 ~/isac
  - ~/isac/bin/pip install --constraint ~/requirements.lock "$(ls ~/wheel/isac_dist-*.whl)[cluster]"
  - sudo ln -sf ~/isac/bin/isac ~/isac/bin/ray /usr/local/bin/
head_setup_commands:
  - ~/isac/bin/pip install boto3

# The limit on open files is that of Ray's own examples: each actor holds several connections.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
