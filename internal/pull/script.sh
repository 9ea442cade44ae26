# shellcheck shell=sh disable=SC2154 # The settings come before this text.
# Runs Slipway's agent, and fetches it first if the machine lacks it.
set -u
umask 077
agent=/opt/slipway/pull/bin/slipway-node
metadata=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}
endpoint=${AWS_ENDPOINT_URL_S3:-${AWS_ENDPOINT_URL:-$endpoint}}
metadata=${metadata%/} endpoint=${endpoint%/}

# Secrets pass only through pipes and the shell's own printf, so that no command line has them.
# curl cannot sign: before 7.86 it leaves out headers that S3 wants signed.
sha() { sha256sum | cut -c1-64; }
bytes() { # hex digits, the least length, a mask
  rest=$1 left=$2
  while [ -n "$rest" ] || [ "$left" -gt 0 ]; do
    byte=$((0x0${rest%"${rest#??}"} ^ $3)) rest=${rest#??} left=$((left - 1))
    printf %b "\\0$((byte / 64))$((byte / 8 % 8))$((byte % 8))"
  done
}
hmac() { { bytes "$1" 64 92; bytes "$({ bytes "$1" 64 54; printf %s "$2"; } | sha)" 0 0; } | sha; }
ask() { printf 'header = "%s"\n' "$1" | curl -K - -fsS --noproxy '*' -m 5 -X "$2" "$metadata/latest/$3"; }
field() { printf '%s\n' "$credentials" | sed -n 's/.*"'"$1"'" *: *"\([^"]*\)".*/\1/p' | sed 's,\\/,/,g'; }

fetch() {
  command -v curl >/dev/null || { cause="the image has no curl; install it in additionalUserData, or use another image"; return 1; }
  cause="the instance metadata service does not answer"
  token="X-aws-ec2-metadata-token: $(ask 'X-aws-ec2-metadata-token-ttl-seconds: 300' PUT api/token)" || return
  cause="the instance has no role yet; check its instance profile"
  role=$(ask "$token" GET meta-data/iam/security-credentials/) &&
    credentials=$(ask "$token" GET "meta-data/iam/security-credentials/$role") && [ -n "$(field AccessKeyId)" ] || return

  now=$(date -u +%Y%m%dT%H%M%SZ) empty=$(printf '' | sha)
  scope=${now%T*}/$region/s3/aws4_request names='host;x-amz-content-sha256;x-amz-date;x-amz-security-token'
  headers=$(printf 'host:%s\nx-amz-content-sha256:%s\nx-amz-date:%s\nx-amz-security-token:%s' "${endpoint#*://}" "$empty" "$now" "$(field Token)")
  request=$(printf 'GET\n%s\n\n%s\n\n%s\n%s' "$object" "$headers" "$names" "$empty" | sha)
  key=$(printf AWS4%s "$(field SecretAccessKey)" | od -An -v -tx1 | tr -d ' \n')
  [ ${#key} -le 128 ] || key=$(bytes "$key" 0 0 | sha)
  for part in "${now%T*}" "$region" s3 aws4_request "$(printf 'AWS4-HMAC-SHA256\n%s\n%s\n%s' "$now" "$scope" "$request")"; do
    key=$(hmac "$key" "$part")
  done

  cause="$endpoint cannot be reached; check the subnet's route out"
  status=$(printf '%s\nauthorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s\n' \
    "$headers" "$(field AccessKeyId)" "$scope" "$names" "$key" | sed 's/\([^:]*\):\(.*\)/header = "\1: \2"/' |
    curl -K - -sS --path-as-is --connect-timeout 10 --speed-limit 1000 --speed-time 30 -w '%{http_code}' -o "$agent.new" "$endpoint$object") || return
  if [ "$status" != 200 ]; then
    # The rest of S3's reply may repeat the request, with its token.
    cause="S3 answers $status $(sed -n 's/.*<Code>\([A-Za-z]*\)<.*/\1/p' "$agent.new") for $object; a new role's rights can lag by a minute, else check that the role $role may read it"
    return 1
  fi
  cause="$object does not have the sha256 that names it; delete it, and run slipway update cluster"
  [ "$(sha <"$agent.new")" = "$sha256" ] || return
  cause="$agent cannot be written; check the disk"
  chmod 755 "$agent.new" && sync "$agent.new" && mv "$agent.new" "$agent"
}

pause=1
until [ -x "$agent" ] || fetch; do
  rm -f "$agent.new"
  echo "error: slipway cannot fetch its agent: $cause; trying again in ${pause}s" >&2
  sleep "$pause"
  pause=$((pause < 30 ? pause + 1 : 30))
done
exec "$agent" pull
