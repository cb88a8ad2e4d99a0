package gate

// olderCalls is empty: arm64 has only the forms that take a folder's descriptor.
var olderCalls []call
