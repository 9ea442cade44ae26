version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        # These know nothing else of Slipway.
        leaves:
          list-mode: lax
          files: ["!$test", "**/internal/awsapi/**", "**/internal/cloud/userdata/**", "**/internal/etcdapi/**", "**/internal/kubeapi/**", "**/internal/kubeconfig/**", "**/internal/pki/**", "**/internal/problem/**", "**/internal/progress/**", "**/internal/version/**", "**/internal/wait/**"]
          deny: &slipway
            - pkg: github.com/slipway/slipway/internal
              desc: imports point one way; see docs/architecture.md
        # The spec, and what reads or uses nothing but it.
        spec:
          list-mode: lax
          files: ["!$test", "**/internal/spec/**", "**/internal/inventory/**", "**/internal/kops/**", "**/internal/report/**", "**/internal/machine/**", "**/internal/cloud/placement/**", "**/internal/remote/**", "**/internal/assets/**", "**/internal/template/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/version
        # The cloud controller knows no spec and no provider, only the clients that it shares with those.
        controller:
          list-mode: lax
          files: ["!$test", "**/internal/controller/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/cloud/hetzner/api
            - github.com/slipway/slipway/internal/cloud/hetzner/robot
            - github.com/slipway/slipway/internal/cloud/openstack/auth
            - github.com/slipway/slipway/internal/cloud/openstack/rest
            - github.com/slipway/slipway/internal/controller$
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/plan
            - github.com/slipway/slipway/internal/spec/source
            - github.com/slipway/slipway/internal/version
            - github.com/slipway/slipway/internal/wait
        # A provider imports no other provider.
        local:
          list-mode: lax
          files: ["!$test", "**/internal/cloud/local/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/cloud/local
            - github.com/slipway/slipway/internal/spec
        openstack:
          list-mode: lax
          files: ["!$test", "**/internal/cloud/openstack/*.go", "**/internal/cloud/openstack/cloudconf/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/cloud$
            - github.com/slipway/slipway/internal/cloud/openstack
            - github.com/slipway/slipway/internal/cloud/placement
            - github.com/slipway/slipway/internal/cloud/userdata
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/plan
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/wait
        hetzner:
          list-mode: lax
          files: ["!$test", "**/internal/cloud/hetzner/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/cloud$
            - github.com/slipway/slipway/internal/cloud/hetzner
            - github.com/slipway/slipway/internal/cloud/placement
            - github.com/slipway/slipway/internal/cloud/userdata
            - github.com/slipway/slipway/internal/machine
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/plan
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/version
            - github.com/slipway/slipway/internal/wait
        aws:
          list-mode: lax
          files: ["!$test", "**/internal/cloud/aws/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/cloud$
            - github.com/slipway/slipway/internal/cloud/userdata
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/plan
            - github.com/slipway/slipway/internal/pull
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/terraform
            - github.com/slipway/slipway/internal/wait
        # What machines that configure themselves share with the command line.
        pull:
          list-mode: lax
          files: ["!$test", "**/internal/pull/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/awsapi
            - github.com/slipway/slipway/internal/backup
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/problem
        # The executor, the Terraform writer, and the contract of a provider.
        plan:
          list-mode: lax
          files: ["!$test", "**/internal/plan/**", "**/internal/terraform/**", "**/internal/cloud/*.go"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/machine
            - github.com/slipway/slipway/internal/plan
            - github.com/slipway/slipway/internal/pull
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/wait
        # The agent has these too, so they know no spec.
        object-stores:
          list-mode: lax
          files: ["!$test", "**/internal/backup/**", "**/internal/cloud/openstack/auth/**", "**/internal/cloud/openstack/swift/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/awsapi
            - github.com/slipway/slipway/internal/cloud/openstack/auth
            - github.com/slipway/slipway/internal/cloud/openstack/swift
            - github.com/slipway/slipway/internal/spec/source
            - github.com/slipway/slipway/internal/version
            - github.com/slipway/slipway/internal/wait
        # What is stored.
        state:
          list-mode: lax
          files: ["!$test", "**/internal/state/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/assets
            - github.com/slipway/slipway/internal/backup
            - github.com/slipway/slipway/internal/cloud/openstack/auth
            - github.com/slipway/slipway/internal/cloud/openstack/swift
            - github.com/slipway/slipway/internal/machine
            - github.com/slipway/slipway/internal/pki
            - github.com/slipway/slipway/internal/pull
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/state
            - github.com/slipway/slipway/internal/wait
        # What turns a spec into configs and findings.
        rendering:
          list-mode: lax
          files: ["!$test", "**/internal/nodeconfig/**", "**/internal/addons/**", "**/internal/preflight/**"]
          deny: *slipway
          allow:
            - github.com/slipway/slipway/internal/assets
            - github.com/slipway/slipway/internal/backup
            - github.com/slipway/slipway/internal/kubeapi
            - github.com/slipway/slipway/internal/machine
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/nodeconfig
            - github.com/slipway/slipway/internal/pki
            - github.com/slipway/slipway/internal/problem
            - github.com/slipway/slipway/internal/pull
            - github.com/slipway/slipway/internal/spec
        # The agent stays small: it has no generated client, and knows a spec only where it renders its own config.
        agent-on-its-own:
          list-mode: lax
          files: ["!$test", "**/internal/node/instance/**"]
          deny: &agent
            - pkg: github.com/slipway/slipway/internal
            - pkg: github.com/aws/aws-sdk-go-v2/service
            - pkg: k8s.io
          allow:
            - github.com/slipway/slipway/internal/assets
            - github.com/slipway/slipway/internal/awsapi
            - github.com/slipway/slipway/internal/kubeapi
            - github.com/slipway/slipway/internal/machine
            - github.com/slipway/slipway/internal/node
            - github.com/slipway/slipway/internal/pki
            - github.com/slipway/slipway/internal/preflight
            - github.com/slipway/slipway/internal/problem
            - github.com/slipway/slipway/internal/pull
            - github.com/slipway/slipway/internal/spec
            - github.com/slipway/slipway/internal/wait
        agent:
          list-mode: lax
          files: ["!$test", "!**/internal/node/instance/**", "**/internal/node/**", "**/internal/nodeapi/**", "**/cmd/slipway-node/**"]
          deny: *agent
          allow:
            - github.com/slipway/slipway/internal/awsapi
            - github.com/slipway/slipway/internal/backup
            - github.com/slipway/slipway/internal/etcdapi
            - github.com/slipway/slipway/internal/kubeapi
            - github.com/slipway/slipway/internal/machine
            - github.com/slipway/slipway/internal/node$
            - github.com/slipway/slipway/internal/node/
            - github.com/slipway/slipway/internal/nodeapi
            - github.com/slipway/slipway/internal/pki
            - github.com/slipway/slipway/internal/problem
            - github.com/slipway/slipway/internal/pull
            - github.com/slipway/slipway/internal/version
            - github.com/slipway/slipway/internal/wait
        lifecycle:
          list-mode: lax
          files: ["!$test", "**/internal/lifecycle/**"]
          deny:
            - pkg: github.com/slipway/slipway/internal/cli
            - pkg: github.com/slipway/slipway/internal/inventory
            - pkg: github.com/slipway/slipway/internal/node$
            - pkg: github.com/slipway/slipway/internal/node/
    errcheck:
      # A failed write to the terminal has nowhere to be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # These messages begin with names.
      - linters: [staticcheck]
        text: "ST1005: error strings should not be capitalized"
        source: '"(Hetzner|Robot|Octavia|Barbican|Nova|Neutron)\b'
      # Gophercloud closes the bodies of the replies that it returns.
      - linters: [bodyclose]
        path: (internal/cloud|internal/controller|test/e2e)/openstack/(rest/)?[^/]+\.go

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
