package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	gcaws "gocloud.dev/aws"
)

// s3Options are the options on a URL that concern S3 itself. The rest choose
// the region, profile or role.
type s3Options struct {
	endpoint, encryption, kmsKey string
	// The flags are nil where the URL is silent.
	pathStyle, accelerate, disableHTTPS *bool
}

// takeS3Options removes from query what it reads. The spelling is gocloud.dev's.
func takeS3Options(query url.Values) (opts s3Options, err error) {
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	flag := func(name string) *bool {
		text := take(name)
		if text == "" {
			return nil
		}
		value, parseErr := strconv.ParseBool(text)
		if parseErr != nil {
			err = fmt.Errorf("%s=%s: want true or false", name, text)
		}
		return &value
	}
	opts = s3Options{
		endpoint: take("endpoint"), encryption: take("ssetype"), kmsKey: take("kmskeyid"),
		pathStyle:  cmp.Or(flag("use_path_style"), flag("s3ForcePathStyle"), flag("hostname_immutable")),
		accelerate: flag("accelerate"), disableHTTPS: flag("disable_https"),
	}
	if opts.encryption != "" {
		known := types.ServerSideEncryption("").Values()
		i := slices.IndexFunc(known,
			func(e types.ServerSideEncryption) bool { return strings.EqualFold(string(e), opts.encryption) })
		if i < 0 {
			return opts, fmt.Errorf("ssetype=%s: want one of %v", opts.encryption, known)
		}
		opts.encryption = string(known[i])
	}
	if opts.endpoint != "" {
		if !strings.Contains(opts.endpoint, "://") {
			opts.endpoint = "https://" + opts.endpoint
		}
		if u, parseErr := url.Parse(opts.endpoint); parseErr != nil || u.Host == "" || u.User != nil {
			return opts, errors.New("the endpoint must be a URL with no credentials, such as https://s3.example:9000")
		}
	}
	return opts, err
}

func openS3(ctx context.Context, name string, query url.Values, access Options) (objects, error) {
	opts, err := takeS3Options(query)
	if err != nil {
		return nil, err
	}
	config, err := gcaws.V2ConfigFromURLParams(ctx, query)
	if err != nil {
		return nil, err
	}
	api := s3.NewFromConfig(config, func(o *s3.Options) {
		o.HTTPClient, o.Logger = replayable{client: access.Client}, logging.Nop{}
		o.Retryer, o.RetryMaxAttempts = newRetryer(), 0
		o.UseAccelerate, o.EndpointOptions.DisableHTTPS = aws.ToBool(opts.accelerate), aws.ToBool(opts.disableHTTPS)
		if opts.endpoint != "" {
			o.BaseEndpoint = &opts.endpoint
		}
		if o.BaseEndpoint != nil { // not Amazon's own service
			o.Region, o.UsePathStyle = cmp.Or(o.Region, "us-east-1"), true
		}
		// Many stores reject the newer checksums. Uploads carry Content-MD5 instead.
		if !query.Has("request_checksum_calculation") {
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		}
		if !query.Has("response_checksum_validation") {
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
		if opts.pathStyle != nil {
			o.UsePathStyle = *opts.pathStyle
		}
		if access.AccessKey != "" {
			o.Credentials = credentials.NewStaticCredentialsProvider(access.AccessKey, access.SecretKey, "")
		} else if o.Credentials != nil && !aws.IsCredentialsProvider(o.Credentials, aws.AnonymousCredentials{}) {
			o.Credentials = explainedCredentials{o.Credentials}
		}
	})
	if api.Options().Region == "" {
		return nil, errors.New("no region: add ?region=REGION to the address, or set AWS_REGION")
	}
	bucket := &s3Bucket{
		api: api, client: access.Client, name: &name, encryption: types.ServerSideEncryption(opts.encryption),
	}
	if opts.kmsKey != "" {
		bucket.kmsKey = &opts.kmsKey
	}
	return bucket, nil
}

// explainedCredentials says what to do where the SDK's chain finds nothing.
type explainedCredentials struct{ aws.CredentialsProvider }

func (c explainedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.CredentialsProvider.Retrieve(ctx)
	if err != nil && ctx.Err() == nil {
		return found, noCredentials{fmt.Sprintf("no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE, or add ?anonymous=true to read a public bucket (%v)", err)}
	}
	return found, err
}

type noCredentials struct{ message string }

func (e noCredentials) Error() string { return e.message }

// RetryableError keeps the SDK from walking its chain again.
func (noCredentials) RetryableError() bool { return false }
