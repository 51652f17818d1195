package bucket

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Package transport retries S3's requests as it does all others. The SDK is left
// with the failures that show only in an answer's body.
func newRetryer() aws.Retryer {
	damaged := retry.RetryableErrorCode{Codes: map[string]struct{}{
		"BadDigest": {}, "XAmzContentSHA256Mismatch": {}, "IncompleteBody": {},
	}}
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 6, 500*time.Millisecond, ratelimit.None
		o.Retryables = append([]retry.IsErrorRetryable{retry.IsErrorRetryableFunc(classify), damaged}, o.Retryables...)
	})
}

func classify(err error) aws.Ternary {
	if errors.As(err, new(*smithyhttp.RequestSendError)) {
		return aws.FalseTernary
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		// The SDK reports an error that came with a 200, as a copy's may, as a 500.
		status, said := response.HTTPStatusCode(), response.Response.Status
		if status == http.StatusTooManyRequests || (status >= 500 && said != "200 OK") {
			return aws.FalseTernary
		}
	}
	if errors.As(err, new(*smithy.DeserializationError)) { // the answer broke off, or is garbled
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

// replayable lets the transport send a request's body again, which the SDK does not.
type replayable struct {
	client *http.Client
	// body, if the request's is as long, saves a copy of that.
	body []byte
}

func (r replayable) Do(req *http.Request) (_ *http.Response, err error) {
	if req.Body == nil || req.Body == http.NoBody {
		return r.client.Do(req)
	}
	body := r.body
	if int64(len(body)) != req.ContentLength {
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	out := req.Clone(req.Context())
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body = io.NopCloser(bytes.NewReader(body))
	return r.client.Do(out)
}

// uploading is the option for a call whose body is data.
func (b *s3Bucket) uploading(data []byte) func(*s3.Options) {
	return func(o *s3.Options) { o.HTTPClient = replayable{b.client, data} }
}
