package cloud

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Error is a failure with a text fit for a condition: it has no request id, so it stays the same between attempts.
type Error struct {
	text string
	// code is AWS's error code, if AWS answered.
	code string
	// permanent means that the same configuration will always fail.
	permanent bool
	// unanswered means that AWS may have carried out the request.
	unanswered bool
}

func (e *Error) Error() string { return e.text }

func misconfigured(format string, args ...any) error {
	return &Error{text: fmt.Sprintf(format, args...), permanent: true}
}

// IsPermanent reports whether the error is one of configuration, which no retry will mend.
func IsPermanent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.permanent
}

// Unanswered reports whether AWS may have carried out the request that returned this error.
func Unanswered(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.unanswered
}

// Throttled reports whether AWS refused the request for its rate alone.
func Throttled(err error) bool {
	return hasCode(err, slices.Collect(maps.Keys(retry.DefaultThrottleErrorCodes))...)
}

// TokenInUse reports whether EC2 has seen the client token with other parameters. It may have refused those too.
func TokenInUse(err error) bool { return hasCode(err, "IdempotentParameterMismatch") }

// LaunchHasEnded reports whether EC2 has carried out this very launch before, and the instance is terminated.
func LaunchHasEnded(err error) bool { return hasCode(err, "IdempotentInstanceTerminated") }

func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, e.code)
}

// passingCodes come with a 4xx status, yet say nothing against the Machine's configuration.
var passingCodes = []string{
	"AuthFailure", "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "SignatureDoesNotMatch",
	"RequestExpired", "RequestTimeout", "RequestTimeTooSkewed", "PendingVerification", "IdempotentParameterMismatch",
	// Capacity and quotas come back, often as soon as another instance has gone.
	"InsufficientInstanceCapacity", "InsufficientHostCapacity", "InsufficientCapacityOnHost", "InsufficientFreeAddressesInSubnet",
	"ReservationCapacityExceeded", "VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded",
}

// explain turns an error of the SDK into an Error, and returns any other as it is.
func explain(err error) error {
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	if cause, ok := errors.AsType[credentialsError](err); ok {
		return &Error{text: fmt.Sprintf("%s: %v", call.OperationName, cause)}
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok || answer.ErrorCode() == "UnknownError" { // The SDK's code for a reply that is not AWS's, such as a proxy's.
		return &Error{text: fmt.Sprintf("%s: %v", call.OperationName, call.Err), unanswered: true}
	}

	e := &Error{code: answer.ErrorCode(), text: fmt.Sprintf("%s: %s: %s", call.OperationName, answer.ErrorCode(), answer.ErrorMessage())}
	_, throttled := retry.DefaultThrottleErrorCodes[e.code]
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && !throttled && !slices.Contains(passingCodes, e.code) {
		status := response.HTTPStatusCode()
		e.permanent = status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
		e.unanswered = status >= http.StatusInternalServerError && !strings.HasPrefix(e.code, "Insufficient")
	}
	return e
}

// Reason returns one word for the error, fit for a metric's label: AWS's code if there is one.
func Reason(err error) string {
	e, ok := errors.AsType[*Error](err)
	switch {
	case ok && e.code != "":
		return e.code
	case ok && e.permanent:
		return "InvalidConfiguration"
	}
	return "Other"
}
