package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"bundlectl.dev/internal/catalog/store"
)

// maxParts is the most that S3 takes for one object.
const maxParts = 10000

type s3Bucket struct {
	api        *s3.Client
	client     *http.Client
	name       *string
	encryption types.ServerSideEncryption
	kmsKey     *string
}

func (b *s3Bucket) get(ctx context.Context, key string) (io.ReadCloser, string, error) {
	out, err := b.api.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: &key})
	if err != nil {
		return nil, "", b.explain(err)
	}
	// Ceph takes an ETag only without its quotes, and the others take both.
	return out.Body, strings.Trim(aws.ToString(out.ETag), `"`), nil
}

func (b *s3Bucket) stat(ctx context.Context, key string) (store.FileInfo, error) {
	out, err := b.api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: b.name, Key: &key})
	if err != nil {
		return store.FileInfo{}, b.explain(err)
	}
	return store.FileInfo{Size: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified)}, nil
}

func (b *s3Bucket) list(ctx context.Context, prefix string, found func(store.FileInfo)) error {
	pages := s3.NewListObjectsV2Paginator(b.api, &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return b.explain(err)
		}
		for _, o := range page.Contents {
			found(store.FileInfo{Path: aws.ToString(o.Key), Size: aws.ToInt64(o.Size),
				Modified: aws.ToTime(o.LastModified)})
		}
	}
	return nil
}

func (b *s3Bucket) put(
	ctx context.Context, key string, body io.Reader, size int64, h store.Headers, only condition,
) error {
	if size > partBytes && only == (condition{}) {
		return b.putParts(ctx, key, body, size, h)
	}
	data := make([]byte, size)
	if err := fill(body, data, true); err != nil {
		return err
	}
	in := &s3.PutObjectInput{
		Bucket: b.name, Key: &key, Body: bytes.NewReader(data), ContentMD5: b.checksum(data),
		ContentType: &h.ContentType, CacheControl: &h.CacheControl,
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey,
	}
	if only.absent {
		in.IfNoneMatch = new("*")
	} else if only.version != "" {
		in.IfMatch = &only.version
	}
	_, err := b.api.PutObject(ctx, in, b.uploading(data))
	return b.explain(err)
}

// putParts holds one part at a time. The SDK's own uploader holds three or more.
func (b *s3Bucket) putParts(ctx context.Context, key string, body io.Reader, size int64, h store.Headers) (err error) {
	upload, err := b.api.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: b.name, Key: &key,
		ContentType: &h.ContentType, CacheControl: &h.CacheControl,
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey,
	})
	if err != nil {
		return b.explain(err)
	}
	defer func() {
		if err != nil { // parts that stay are billed
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			_, _ = b.api.AbortMultipartUpload(ctx,
				&s3.AbortMultipartUploadInput{Bucket: b.name, Key: &key, UploadId: upload.UploadId})
		}
	}()
	var done types.CompletedMultipartUpload
	buffer := make([]byte, max(partBytes, size/maxParts+1))
	for left := size; left > 0; left -= int64(len(buffer)) {
		part, number := buffer[:min(left, int64(len(buffer)))], int32(len(done.Parts)+1)
		if err := fill(body, part, left == int64(len(part))); err != nil {
			return err
		}
		out, err := b.api.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: b.name, Key: &key, UploadId: upload.UploadId, PartNumber: &number,
			Body: bytes.NewReader(part), ContentMD5: b.checksum(part),
		}, b.uploading(part), noChecksum)
		if err != nil {
			return b.explain(err)
		}
		done.Parts = append(done.Parts, types.CompletedPart{PartNumber: &number, ETag: out.ETag})
	}
	_, err = b.api.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: b.name, Key: &key, UploadId: upload.UploadId, MultipartUpload: &done,
	})
	return b.explain(err)
}

func contentMD5(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

// checksum is the Content-MD5 of an upload. Directory buckets do not take one.
func (b *s3Bucket) checksum(data []byte) *string {
	if strings.HasSuffix(*b.name, "--x-s3") || strings.HasSuffix(*b.name, "--xa-s3") {
		return nil
	}
	return contentMD5(data)
}

func (b *s3Bucket) limitsKeyWrites() bool {
	endpoint := aws.ToString(b.api.Options().BaseEndpoint)
	return strings.Contains(endpoint, ".r2.cloudflarestorage.com") ||
		strings.Contains(endpoint, "storage.googleapis.com")
}

// noChecksum suits a part of an upload that was started with none.
func noChecksum(o *s3.Options) {
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
}

func (b *s3Bucket) copy(ctx context.Context, from, to string, h store.Headers) error {
	source := url.URL{Path: *b.name + "/" + from}
	_, err := b.api.CopyObject(ctx, &s3.CopyObjectInput{
		Bucket: b.name, Key: &to, CopySource: new(strings.ReplaceAll(source.EscapedPath(), "+", "%2B")),
		MetadataDirective: types.MetadataDirectiveReplace,
		ContentType:       &h.ContentType, CacheControl: &h.CacheControl,
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey,
	})
	return b.explain(err)
}

func (b *s3Bucket) remove(ctx context.Context, key string) error {
	_, err := b.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: &key})
	return b.explain(err)
}

// explain keeps the store's own code and words, and drops the SDK's wrapping.
func (b *s3Bucket) explain(err error) error {
	if missing, ok := errors.AsType[noCredentials](err); ok {
		return missing
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	answer, refused := errors.AsType[smithy.APIError](err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !refused || !answered {
		return err
	}
	reason := fmt.Sprintf("%.100s: %.300s", answer.ErrorCode(), strings.TrimSuffix(answer.ErrorMessage(), "."))
	region := response.Response.Header.Get("X-Amz-Bucket-Region")
	switch status := response.HTTPStatusCode(); {
	case answer.ErrorCode() == "NoSuchBucket":
		return fmt.Errorf("there is no bucket %s (NoSuchBucket); check its name and the endpoint, or create it",
			*b.name)
	case answer.ErrorCode() == "NoSuchKey", answer.ErrorCode() == "NotFound":
		return store.ErrNotFound
	case status == http.StatusPreconditionFailed, answer.ErrorCode() == "ConditionalRequestConflict":
		return errConflict
	case status == http.StatusNotImplemented:
		return unimplemented{reason}
	case region != "" && region != b.api.Options().Region:
		return fmt.Errorf("%s; add ?region=%s to the address", reason, region)
	case status == http.StatusForbidden, status == http.StatusUnauthorized:
		return fmt.Errorf("%s; check the credentials, and that they may list, read and write the bucket", reason)
	}
	return errors.New(reason)
}

// unimplemented is how a store answers a condition, or anything else, that it lacks.
type unimplemented struct{ reason string }

func (e unimplemented) Error() string      { return e.reason }
func (unimplemented) Is(target error) bool { return target == errUnconditional }
