package spec

import "strings"

func (v *validator) aws() {
	if v.Config.Cluster.Spec.Region() == "" {
		v.failf("spec.subnets", "no subnet names a zone of AWS's, such as eu-west-1a")
	}
}

func checkAWSAccess(text string) error {
	if strings.HasPrefix(text, prefixListStart) {
		return nil
	}
	return checkAccess(text)
}
