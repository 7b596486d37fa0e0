package routes

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/iotest"
)

func TestACutBodyPanicsAsTheProxyWould(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) || !errors.Is(err, ErrTruncated) {
			t.Errorf("the panic is %v", err)
		}
	}()
	_, _ = io.ReadAll(quietBody{io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), t.Context()})
}
