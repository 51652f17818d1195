package routes

import (
	"fmt"
	"maps"
	"net/url"
	"strings"

	"bundlectl.dev/pkg/bundle"
)

// ValuePrefix starts the name of each query parameter that sets a bundle's parameter.
const ValuePrefix = "set."

// Values holds parameters' values as a query string in one spelling, so that
// routes can be compared: "set.a=1&set.b=x".
type Values string

// ValuesIn returns the values that a query sets.
func ValuesIn(query url.Values) (Values, error) {
	var set url.Values
	for key, values := range query {
		switch {
		case !strings.HasPrefix(key, ValuePrefix):
		case len(values) > 1:
			return "", fmt.Errorf("%w: %.80q is given more than once", ErrMalformed, key)
		case set == nil:
			set = url.Values{key: values}
		default:
			set[key] = values
		}
	}
	return Values(set.Encode()), nil
}

func (v Values) decode() map[string]string {
	query, _ := url.ParseQuery(string(v)) // Encode wrote it
	values := map[string]string{}
	for key := range query {
		values[strings.TrimPrefix(key, ValuePrefix)] = query.Get(key)
	}
	return values
}

// declaredBy returns the values that one of several bundles takes.
func (v Values) declaredBy(config *bundle.Config) map[string]string {
	values := v.decode()
	maps.DeleteFunc(values, func(name, _ string) bool { return !config.Plan.Declares(name) })
	return values
}

// queryFor returns "?" and the values that a bundle takes, or "" if it takes none.
func (v Values) queryFor(config *bundle.Config) string {
	query := url.Values{}
	for name, value := range v.declaredBy(config) {
		query.Set(ValuePrefix+name, value)
	}
	return strings.TrimSuffix("?"+query.Encode(), "?")
}
