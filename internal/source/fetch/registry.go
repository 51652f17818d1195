package fetch

import (
	"context"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"bundlectl.dev/pkg/trust"
)

// NameOptions are for parsing a name in a registry.
func (r *Reader) NameOptions() []name.Option {
	if r.PlainHTTP {
		return []name.Option{name.Insecure}
	}
	return nil
}

// RegistryOptions make go-containerregistry use the Reader's client, which
// holds the source policy and does the retrying.
func (r *Reader) RegistryOptions(ctx context.Context, logins authn.Keychain) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuthFromKeychain(logins),
		remote.WithTransport(schemeGuard{r}), remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
}

// schemeGuard stops the registry client from trying plain http on private
// networks, which it does unasked, and from being redirected to it.
type schemeGuard struct{ *Reader }

func (g schemeGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.CheckScheme(req.URL); err != nil {
		return nil, err
	}
	if req.Response != nil {
		if err := trust.AllowReference(req.Response.Request.URL.String(), req.URL.String()); err != nil {
			return nil, err
		}
	}
	if g.HTTP.Transport == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	return g.HTTP.Transport.RoundTrip(req)
}
