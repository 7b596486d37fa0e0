package derive

import "errors"

// ErrPlumbing means that an OpenAPI file describes a framework, and nothing of the app.
var ErrPlumbing = errors.New("it describes only Gradio's own routes")
