package sock

// A Provider is an environment with sockets of its own, which take the place of the kernel's.
type Provider interface {
	Sockets() Stack
}
