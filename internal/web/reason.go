package web

import (
	"crypto/tls"
	"errors"
	"net"
)

// FailureReason says why a request got no response, in words that are safe to log. It
// repeats nothing that the server has sent: net/http quotes a malformed header, which may
// echo our key.
func FailureReason(err error) string {
	if netErr, ok := errors.AsType[net.Error](err); ok {
		return netErr.Error()
	}
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certErr.Error()
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the server does not speak TLS; check the port, or write http://"
	}
	return "the connection was closed, or the answer is not HTTP"
}
