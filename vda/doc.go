// Package vda makes and checks delivery attestations: a verifier's signed verdict
// on a claim that something was paid or delivered, which anyone can check offline
// against a [Directory] of verifiers' keys.
//
// To attest, make a [Verifier] with [NewVerifier] and give [Verifier.Attest] a
// [Claim]. To check, read the directory with [ParseDirectory] and call
// [Directory.Open]; then look at both the verdict and the claim, or let
// [Directory.Quorum] do so.
//
// VDA-1 is a proposal (IAASO-3901) that has not been adopted and whose bytes are
// not public. This package is this project's reading of it, and does not
// interoperate with other implementations.
package vda
