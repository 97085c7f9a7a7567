# spark-a of a pair: port 0 to spark-b's port 0, port 1 to its port 1, or both.
network:
  version: 2
  ethernets:
    enp1s0f0np0:
      addresses: [192.168.100.1/24]
      dhcp4: false
      link-local: [ipv6]
      mtu: 9000
      optional: true
    enP2p1s0f0np0:
      addresses: [192.168.101.1/24]
      dhcp4: false
      link-local: [ipv6]
      mtu: 9000
      optional: true
    enp1s0f1np1:
      addresses: [192.168.102.1/24]
      dhcp4: false
      link-local: [ipv6]
      mtu: 9000
      optional: true
    enP2p1s0f1np1:
      addresses: [192.168.103.1/24]
      dhcp4: false
      link-local: [ipv6]
      mtu: 9000
      optional: true
