package catalog

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2/google"
)

var (
	ecrHost = regexp.MustCompile(`^\d{12}\.(?:dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?` +
		`|dkr-ecr(?:-fips)?\.([a-z0-9-]+)\.on\.aws)$`)
	googleHost = regexp.MustCompile(`^(?:(?:[a-z0-9-]+\.)?gcr\.io|[a-z0-9-]+-docker\.pkg\.dev)$`)
)

// renewBefore is how long before its expiry a password is replaced.
const renewBefore = 5 * time.Minute

// keychain finds a registry's credentials. Docker's configuration comes first.
// Where that has none, and only for ECR and Google's registries, the cloud's
// own credentials are exchanged for a password, with no helper program.
type keychain struct {
	docker authn.Keychain
	logins sync.Map // host → *cloudLogin
}

// Resolve implements [authn.Keychain].
func (k *keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

// ResolveContext implements [authn.ContextKeychain].
func (k *keychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	auth, err := authn.Resolve(ctx, k.docker, target)
	if err != nil || auth != authn.Anonymous {
		return auth, err
	}
	host := strings.ToLower(target.RegistryStr())
	var login *cloudLogin
	if m := ecrHost.FindStringSubmatch(host); m != nil {
		login = &cloudLogin{issue: func(ctx context.Context) (password, error) { return ecrPassword(ctx, m[1]+m[2]) }}
	} else if googleHost.MatchString(host) {
		login = &cloudLogin{issue: googlePassword}
	} else {
		return authn.Anonymous, nil
	}
	known, _ := k.logins.LoadOrStore(host, login)
	login = known.(*cloudLogin)
	_, err = login.AuthorizationContext(ctx)
	if err != nil && googleHost.MatchString(host) && ctx.Err() == nil {
		return authn.Anonymous, nil // much there is public
	}
	return login, err
}

type password struct {
	authn.AuthConfig
	expires time.Time
}

// cloudLogin renews its password by itself, so that a server outlives it.
type cloudLogin struct {
	issue func(context.Context) (password, error)

	mu      sync.Mutex
	current password
}

// Authorization implements [authn.Authenticator].
func (l *cloudLogin) Authorization() (*authn.AuthConfig, error) {
	return l.AuthorizationContext(context.Background())
}

// AuthorizationContext implements [authn.ContextAuthenticator].
func (l *cloudLogin) AuthorizationContext(ctx context.Context) (*authn.AuthConfig, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Until(l.current.expires) < renewBefore {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if fresh, err := l.issue(ctx); err == nil {
			l.current = fresh
		} else if time.Now().After(l.current.expires) {
			return nil, err
		}
	}
	return new(l.current.AuthConfig), nil
}

func ecrPassword(ctx context.Context, region string) (password, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
	if err != nil {
		return password{}, err
	}
	out, err := ecr.NewFromConfig(settings).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return password{}, fmt.Errorf(`sign in to ECR with AWS credentials (or else run "docker login"): %w`, err)
	}
	for _, data := range out.AuthorizationData {
		token, err := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
		if user, secret, ok := strings.Cut(string(token), ":"); ok && err == nil {
			return password{authn.AuthConfig{Username: user, Password: secret}, aws.ToTime(data.ExpiresAt)}, nil
		}
	}
	return password{}, errors.New("ECR's answer holds no password")
}

func googlePassword(ctx context.Context) (password, error) {
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return password{}, err
	}
	token, err := source.Token()
	if err != nil {
		return password{}, err
	}
	return password{authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, token.Expiry}, nil
}
