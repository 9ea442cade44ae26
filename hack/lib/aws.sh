# shellcheck shell=bash
# Installs the tools of the AWS lab. It follows common.sh.

# need_aws exports LAB_AWS_KIT, which is hack/aws, and LAB_AWS_TOOLS, which has moto, tofu and its AWS provider.
# shellcheck disable=SC2154 # common.sh sets checkout and entry
need_aws() {
  have micromamba || die "the AWS lab takes moto and OpenTofu from conda-forge; put micromamba on PATH"
  local packages=('python>=3.12' moto=5.1.22 flask flask-cors opentofu=1.11.5 terraform-provider-aws=6.46.0)
  cached aws "${packages[*]}" install_aws "${packages[@]}"
  export LAB_AWS_KIT=$checkout/hack/aws LAB_AWS_TOOLS=$entry
}

install_aws() {
  local folder=${*: -1}
  from_conda "$@"
  mkdir "$folder/exported"
  ln -s ../bin/tofu "$folder/exported/"
  # The package files the provider under Terraform's address, and OpenTofu has another.
  cp -rl "$folder"/plugins/registry.{terraform.io,opentofu.org}
  printf 'provider_installation {\n  filesystem_mirror {\n    path = "%s"\n  }\n}\n' "$folder/plugins" >"$folder/tofu.rc"
}

# need_hollow_mirror exports LAB_HOLLOW_ASSETS, a mirror in which each file is one line of text.
# It is for instances that never boot, and spares each test the upload of the real software.
need_hollow_mirror() {
  cached hollow-mirror "$(declare -f build_hollow_mirror)" build_hollow_mirror
  export LAB_HOLLOW_ASSETS=$entry
}

build_hollow_mirror() {
  local arch item file image comma='' hash
  {
    echo '{"format": 1, "custom": true, "files": ['
    for arch in amd64 arm64; do
      for item in kube{let,ctl,-apiserver,-controller-manager,-proxy,-scheduler}=1.{32.3,33.4,34.3} \
        etcd=3.6.14 containerd{,-static}=2.3.4 runc=1.1.5 cni-plugins=1.3.0 coredns=1.8.4 pause=3.10; do
        file=${item/=/-}-$arch image=''
        echo "$file" >"$1/$file"
        hash=$(sha256 <"$1/$file")
        [[ $item != @(coredns|pause)=* ]] || image=lab.invalid/${item/=/:}
        printf '%s{"component": "%s", "version": "%s", "arch": "%s", "sha256": "%s", "image": "%s", "path": "%s"}\n' \
          "$comma" "${item%=*}" "${item#*=}" "$arch" "$hash" "$image" "$file"
        comma=,
      done
    done
    echo ']}'
  } >"$1/index.json"
}
