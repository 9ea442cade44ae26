# `make release` builds this into dist/. Go itself stamps the programs with the tag, or else the commit.
version: 2
project_name: slipway

builds:
  - id: slipway
    main: ./cmd/slipway
    goos: [linux, darwin]
    <<: &program
      goarch: [amd64, arm64]
      env: [CGO_ENABLED=0]
      flags: [-trimpath, -buildvcs=true]
      ldflags: [-s -w]
      mod_timestamp: "{{ .CommitTimestamp }}"
  # Every package has these for both architectures, since a cluster's need not be its operator's.
  - id: slipway-node
    main: ./cmd/slipway-node
    binary: agents/slipway-node-linux-{{ .Arch }}
    no_unique_dist_dir: true
    goos: [linux]
    <<: *program
  - id: slipway-cloud-controller
    main: ./cmd/slipway-cloud-controller
    binary: agents/slipway-cloud-controller-linux-{{ .Arch }}
    no_unique_dist_dir: true
    goos: [linux]
    <<: *program

archives:
  - ids: [slipway]
    wrap_in_directory: true
    files:
      - {src: dist/agents/*, strip_parent: true}
      - LICENSE
      - README.md
      - deploy
      - docs
      - examples

nfpms:
  - ids: [slipway]
    formats: [deb]
    description: Builds production Kubernetes clusters and keeps them running
    homepage: https://github.com/slipway/slipway
    maintainer: The Slipway project
    license: Apache-2.0
    section: admin
    bindir: /usr/lib/slipway
    contents:
      - {src: dist/agents/*, dst: /usr/lib/slipway/}
      - {src: ../lib/slipway/slipway, dst: /usr/bin/slipway, type: symlink}
      - {src: LICENSE, dst: /usr/share/doc/slipway/copyright}
      - {src: README.md, dst: /usr/share/doc/slipway/README.md}
      - {src: deploy, dst: /usr/share/doc/slipway/deploy, type: tree}
      - {src: docs, dst: /usr/share/doc/slipway/docs, type: tree}
      - {src: examples, dst: /usr/share/doc/slipway/examples, type: tree}

checksum:
  name_template: checksums.txt

changelog:
  disable: true
