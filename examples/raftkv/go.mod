module github.com/tickloop/tickloop/examples/raftkv

go 1.26.0

require (
	github.com/anishathalye/porcupine v1.3.1
	github.com/tickloop/tickloop v0.0.0
	go.etcd.io/raft/v3 v3.7.0
	google.golang.org/protobuf v1.36.11
)

require (
	go.uber.org/goleak v1.3.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/tickloop/tickloop => ../..
