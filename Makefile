# Each target does its own set-up on a fresh Debian or Ubuntu machine; the logic is in hack/.
.PHONY: build lint test race e2e bench release demo demo-down image push-image

build lint test bench demo image release:
	@hack/$@

race:
	@hack/test race

# SUITE reaches the script through the environment.
e2e:
	@hack/e2e "$$SUITE"

# So do REGISTRY and TAG.
push-image:
	@hack/image push

demo-down:
	@hack/demo down
