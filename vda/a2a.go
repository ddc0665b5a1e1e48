package vda

import "encoding/json"

// Artifact is an artifact of the A2A protocol, version 1.0.
type Artifact struct {
	ArtifactID string         `json:"artifactId"`
	Name       string         `json:"name"`
	Parts      []ArtifactPart `json:"parts"`
	// Metadata is not signed. A reader gives the part's data to [Directory.Open].
	Metadata ArtifactMetadata `json:"metadata"`
}

// ArtifactPart holds the signed document.
type ArtifactPart struct {
	Data      json.RawMessage `json:"data"`
	MediaType string          `json:"mediaType"`
}

// ArtifactMetadata repeats the document's verdict.
type ArtifactMetadata struct {
	Verdict Verdict `json:"verdict"`
}

// ToA2A wraps a document as an artifact. It holds only strings, so it still
// verifies after a transport has reordered its members or passed it through protobuf.
func ToA2A(document Document) Artifact {
	return Artifact{
		ArtifactID: document.ID().String(),
		Name:       "VDA-1 attestation",
		Parts:      []ArtifactPart{{Data: document.Bytes(), MediaType: "application/json"}},
		Metadata:   ArtifactMetadata{Verdict: document.Verdict()},
	}
}
