# spark-c on a switch, by port 0. The switch must pass frames for an MTU of 9000.
network:
  version: 2
  ethernets:
    enp1s0f0np0:
      addresses: [192.168.100.3/24]
      dhcp4: false
      link-local: [ipv6]
      mtu: 9000
      optional: true
    enP2p1s0f0np0:
      addresses: [192.168.101.3/24]
      dhcp4: false
      link-local: [ipv6]
      mtu: 9000
      optional: true
