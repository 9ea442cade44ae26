# A team's own file, which declares some of what kubernetes.tf would, and uses its locals.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

provider "aws" {
  region = "us-east-1"
}

resource "aws_security_group" "database" {
  name   = "database"
  vpc_id = local.vpc_id
  ingress {
    protocol        = "tcp"
    from_port       = 5432
    to_port         = 5432
    security_groups = local.node_security_group_ids
  }
}

output "region" {
  value = "the team's ${local.region}"
}
