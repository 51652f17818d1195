package testenv

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
)

// MinIO is a running S3 service that takes the credentials of [Env].
type MinIO struct {
	*Process
	// URL is its endpoint, such as http://127.0.0.1:19000.
	URL string

	buckets atomic.Int32
}

// StartMinIO starts an S3 service with no buckets.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	tool, dir, addr := Tool(t, "minio"), t.TempDir(), FreeAddr(t)
	cmd := exec.Command(tool, "server", "--quiet", "--address", addr, "--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	cmd.Env = Env(t, lazyCollector, "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off",
		"MINIO_ROOT_USER=testkey", "MINIO_ROOT_PASSWORD=testsecret")
	m := &MinIO{URL: "http://" + addr}
	m.Process = Start(t, cmd, Answers(m.URL+"/minio/health/cluster", http.StatusOK))
	return m
}

// Bucket makes an empty bucket. It returns the address of a catalog in it, and
// the URL at which anyone may read that catalog's files.
func (m *MinIO) Bucket(t testing.TB) (catalog, public string) {
	t.Helper()
	name := fmt.Sprintf("bucket-%d", m.buckets.Add(1))
	m.put(t, name, "")
	m.put(t, name+"?policy=", fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow",`+
		`"Principal":{"AWS":["*"]},"Action":["s3:GetObject"],"Resource":["arn:aws:s3:::%s/*"]}]}`, name))
	return "s3://" + name + "/addons?endpoint=" + m.URL, m.URL + "/" + name + "/addons"
}

// put goes through curl, which keeps the AWS SDK out of every test program.
func (m *MinIO) put(t testing.TB, path, body string) {
	t.Helper()
	cmd := exec.Command(Tool(t, "curl"), "--silent", "--show-error", "--fail-with-body", "--retry", "5", "--request", "PUT",
		"--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "testkey:testsecret",
		"--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--data-binary", body, m.URL+"/"+path)
	cmd.Env = Env(t)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("PUT %s: %v\n%s", path, err, out)
	}
}
