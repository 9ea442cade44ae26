# What a team has before it has a cluster: a network and a bucket.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

provider "aws" {
  region            = "us-east-1"
  s3_use_path_style = true
}

variable "bucket" {
  description = "The name of the state store's bucket"
  type        = string
}

variable "office" {
  description = "A range of addresses that may reach the API"
  type        = string
}

variable "destroy_state" {
  description = "Whether a destroy empties the bucket, with the cluster's keys and backups"
  type        = bool
  default     = false
}

locals {
  zones = ["us-east-1a", "us-east-1b", "us-east-1c"]
}

resource "aws_vpc" "team" {
  cidr_block           = "10.20.0.0/16"
  enable_dns_hostnames = true
}

resource "aws_subnet" "public" {
  count             = length(local.zones)
  vpc_id            = aws_vpc.team.id
  availability_zone = local.zones[count.index]
  cidr_block        = cidrsubnet(aws_vpc.team.cidr_block, 8, count.index)
}

resource "aws_subnet" "private" {
  count             = length(local.zones)
  vpc_id            = aws_vpc.team.id
  availability_zone = local.zones[count.index]
  cidr_block        = cidrsubnet(aws_vpc.team.cidr_block, 8, 10 + count.index)
}

resource "aws_internet_gateway" "team" {
  vpc_id = aws_vpc.team.id
}

resource "aws_eip" "nat" {
  domain = "vpc"
}

resource "aws_nat_gateway" "team" {
  allocation_id = aws_eip.nat.id
  subnet_id     = aws_subnet.public[0].id
}

resource "aws_route_table" "public" {
  vpc_id = aws_vpc.team.id
  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.team.id
  }
}

resource "aws_route_table" "private" {
  vpc_id = aws_vpc.team.id
  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.team.id
  }
}

resource "aws_route_table_association" "public" {
  count          = length(local.zones)
  subnet_id      = aws_subnet.public[count.index].id
  route_table_id = aws_route_table.public.id
}

resource "aws_route_table_association" "private" {
  count          = length(local.zones)
  subnet_id      = aws_subnet.private[count.index].id
  route_table_id = aws_route_table.private.id
}

resource "aws_security_group" "office" {
  name   = "office"
  vpc_id = aws_vpc.team.id
  ingress {
    protocol    = "tcp"
    from_port   = 443
    to_port     = 443
    cidr_blocks = [var.office]
  }
}

resource "aws_s3_bucket" "state" {
  bucket        = var.bucket
  force_destroy = var.destroy_state
}

output "network" {
  value = {
    id      = aws_vpc.team.id
    cidr    = aws_vpc.team.cidr_block
    zones   = local.zones
    public  = aws_subnet.public[*].id
    private = aws_subnet.private[*].id
    nat     = aws_nat_gateway.team.id
    office  = aws_security_group.office.id
  }
}
