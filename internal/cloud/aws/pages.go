package aws

import (
	"context"
	"reflect"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// pager is any paginator of the SDK's.
type pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// allPages returns the items of every page, or an error.
func allPages[Page, Options, Item any](ctx context.Context, pages pager[Page, Options], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// tokenPager copies a token from each page to the next request. The SDK's paginators would put the client in an interface.
type tokenPager[Input, Page, Options any] struct {
	list            func(context.Context, *Input, ...func(*Options)) (*Page, error)
	input           Input
	inPage, inInput string
	ended           bool
}

func pagesBy[Input, Page, Options any](inPage, inInput string, list func(context.Context, *Input, ...func(*Options)) (*Page, error), input *Input) pager[*Page, Options] {
	return &tokenPager[Input, Page, Options]{list: list, input: *input, inPage: inPage, inInput: inInput}
}

func ec2Pages[Input, Page any](list func(context.Context, *Input, ...func(*ec2.Options)) (*Page, error), input *Input) pager[*Page, ec2.Options] {
	return pagesBy("NextToken", "NextToken", list, input)
}

func iamPages[Input, Page any](list func(context.Context, *Input, ...func(*iam.Options)) (*Page, error), input *Input) pager[*Page, iam.Options] {
	return pagesBy("Marker", "Marker", list, input)
}

func (p *tokenPager[Input, Page, Options]) HasMorePages() bool { return !p.ended }

func (p *tokenPager[Input, Page, Options]) NextPage(ctx context.Context, options ...func(*Options)) (*Page, error) {
	page, err := p.list(ctx, &p.input, options...)
	if err != nil {
		return nil, err
	}
	next := reflect.ValueOf(page).Elem().FieldByName(p.inPage)
	reflect.ValueOf(&p.input).Elem().FieldByName(p.inInput).Set(next)
	p.ended = next.IsNil() || next.Elem().String() == ""
	return page, nil
}
