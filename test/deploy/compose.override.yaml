# What the private engine needs besides deploy/compose.yaml. It can pull no image, and has no iptables, without which
# Docker does not resolve the names of services.
x-replica: &replica
  image: tidemark
  extra_hosts: ["postgres:172.30.0.200"]

services:
  one: *replica
  two: *replica
  postgres:
    image: postgres:local
    networks:
      default: { ipv4_address: 172.30.0.200 }

networks:
  default:
    ipam:
      config: [{ subnet: 172.30.0.0/24 }]
