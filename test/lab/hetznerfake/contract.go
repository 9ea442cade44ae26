package hetznerfake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// contract is the Cloud API's OpenAPI description. A nil one holds nothing against anybody.
type contract struct{ *openapi3.T }

// contracts spares the fakes of one test program from each reading the file.
var contracts sync.Map

func loadContract(path string) (*contract, error) {
	load, _ := contracts.LoadOrStore(path, sync.OnceValues(func() (*contract, error) {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		description, err := openapi3.NewLoader().LoadFromData(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, schema := range description.Components.Schemas {
			forgetDatacenter(schema.Value)
		}
		return &contract{description}, nil
	}))
	return load.(func() (*contract, error))()
}

// forgetDatacenter stops requiring a field that the real API has dropped since the description was made.
func forgetDatacenter(schema *openapi3.Schema) {
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return name == "datacenter" })
	for _, inner := range append(slices.Collect(maps.Values(schema.Properties)), schema.Items) {
		if inner != nil && inner.Ref == "" {
			forgetDatacenter(inner.Value)
		}
	}
}

func (c *contract) input(pattern string, r *http.Request) (*openapi3filter.RequestValidationInput, error) {
	method, path, _ := strings.Cut(pattern, " ")
	item := c.Paths.Value(path)
	if item == nil || item.GetOperation(method) == nil {
		return nil, errors.New("the fake or the description has no such call")
	}
	return &openapi3filter.RequestValidationInput{
		Request: r, PathParams: map[string]string{"id": r.PathValue("id")},
		Route:   &routers.Route{Spec: c.T, Path: path, PathItem: item, Method: method, Operation: item.GetOperation(method)},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true},
	}, nil
}

func (c *contract) checkRequest(pattern string, r *http.Request) error {
	if c == nil {
		return nil
	}
	input, err := c.input(pattern, r)
	if err != nil {
		return err
	}
	return firstLine(openapi3filter.ValidateRequest(r.Context(), input))
}

func (c *contract) checkReply(pattern string, r *http.Request, status int, reply []byte) error {
	if c == nil {
		return nil
	}
	input, err := c.input(pattern, r)
	if err != nil {
		return err
	}
	if status >= http.StatusBadRequest {
		// The description writes the ranges in lower case, where the library expects 4XX.
		operation := *input.Route.Operation
		operation.Responses = openapi3.NewResponses(openapi3.WithStatus(status, operation.Responses.Value(fmt.Sprint(status/100, "xx"))))
		input.Route.Operation = &operation
	}
	return firstLine(openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(reply)), Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}))
}

// firstLine leaves out the schema and the value, which the library prints in full.
func firstLine(err error) error {
	if err == nil {
		return nil
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(line)
}
