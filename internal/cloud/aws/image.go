package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

const debianOwner = "136693071363"

// defaultImage names the releases of Debian 12. The digit leaves out its other flavours.
func defaultImage(architecture string) string {
	return debianOwner + "/debian-12-" + architecture + "-2*"
}

// imageOwners are the words that stand for an account in a kOps manifest, and those that EC2 knows itself.
var imageOwners = map[string]string{
	"amazon": "amazon", "aws-marketplace": "aws-marketplace", "self": "self",
	"amazon.com": "137112412989", "centos": "125523088429", "flatcar": "075585003325", "ubuntu": "099720109477",
	"redhat": "309956199498", "redhat.com": "309956199498", "rocky": "792107900819",
	"debian": debianOwner, "debian11": debianOwner, "debian12": debianOwner, "debian13": debianOwner,
}

var (
	accountForm = regexp.MustCompile(`^\d{12}$`)
	imageIDForm = regexp.MustCompile(`^ami-[0-9a-f]+$`)

	errNoImage = errors.New("has no image")
)

// imageQuery always names an ID or an owner, since anybody can publish an image under any name.
func imageQuery(image string) *ec2.DescribeImagesInput {
	// An image that has served stays usable after its publisher has deprecated it.
	query := &ec2.DescribeImagesInput{IncludeDeprecated: new(true)}
	owner, name, _ := strings.Cut(image, "/")
	switch {
	case imageIDForm.MatchString(image):
		query.ImageIds = []string{image}
	case accountForm.MatchString(owner) && name != "":
		query.Owners, query.Filters = []string{owner}, []ec2types.Filter{filter("name", name)}
	case imageOwners[owner] != "" && name != "":
		// Ubuntu's names themselves start with ubuntu/.
		query.Owners, query.Filters = []string{imageOwners[owner]}, []ec2types.Filter{filter("name", name, image)}
	default:
		query.Owners, query.Filters = []string{"self"}, []ec2types.Filter{filter("name", image)}
	}
	return query
}

// images looks up each image once.
type images struct {
	*cluster
	found map[string]ec2types.Image
}

// find takes an ID, OWNER/NAME, the name of one of the account's own, or ssm:PARAMETER. Of several it returns the newest.
func (s images) find(ctx context.Context, image string) (ec2types.Image, error) {
	if found, ok := s.found[image]; ok {
		return found, nil
	}
	wanted := image
	if parameter, ok := strings.CutPrefix(strings.TrimPrefix(image, "resolve:"), "ssm:"); ok {
		var err error
		if wanted, err = s.imageIn(ctx, parameter); err != nil {
			return ec2types.Image{}, err
		}
	}
	all, err := fetch(ctx, s.cluster, "the image "+wanted, func(ctx context.Context) ([]ec2types.Image, error) {
		return allPages(ctx, ec2Pages(s.ec2().DescribeImages, imageQuery(wanted)), func(page *ec2.DescribeImagesOutput) []ec2types.Image { return page.Images })
	})
	if err != nil && !strings.HasPrefix(errorCode(err), "InvalidAMIID.") {
		return ec2types.Image{}, err
	}
	all = slices.DeleteFunc(all, func(i ec2types.Image) bool { return i.State != ec2types.ImageStateAvailable })
	if len(all) == 0 {
		return ec2types.Image{}, fmt.Errorf("%s %w %s that this account can use", s.region, errNoImage, wanted)
	}
	newest := slices.MaxFunc(all, func(a, b ec2types.Image) int {
		return cmp.Or(cmp.Compare(aws.ToString(a.CreationDate), aws.ToString(b.CreationDate)), cmp.Compare(aws.ToString(a.ImageId), aws.ToString(b.ImageId)))
	})
	s.found[image], s.found[aws.ToString(newest.ImageId)] = newest, newest
	return newest, nil
}

func (c *cluster) imageIn(ctx context.Context, parameter string) (string, error) {
	out, err := fetch(ctx, c, "the parameter "+parameter, func(ctx context.Context) (*ssm.GetParameterOutput, error) {
		return c.ssm().GetParameter(ctx, &ssm.GetParameterInput{Name: &parameter})
	})
	switch {
	case isGone(err):
		return "", fmt.Errorf("%s has no SSM parameter %s; correct its name", c.region, parameter)
	case err != nil:
		return "", err
	case !imageIDForm.MatchString(aws.ToString(out.Parameter.Value)):
		// What it does hold may be a secret.
		return "", fmt.Errorf("the SSM parameter %s does not hold the ID of an image; name one that does", parameter)
	}
	return *out.Parameter.Value, nil
}

func rootSizeOf(image ec2types.Image) int {
	for _, mapping := range image.BlockDeviceMappings {
		if mapping.Ebs != nil && aws.ToString(mapping.DeviceName) == aws.ToString(image.RootDeviceName) {
			return intOf(mapping.Ebs.VolumeSize)
		}
	}
	return 0
}
