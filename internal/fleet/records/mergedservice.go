package records

// AnnotationMergedService holds the merged service as JSON, on a derived Service. Traffic policy must be known with the hub
// away, but the standard's ServiceImport has no place for it, and an import that fills a user's Service may have none.
const AnnotationMergedService = "networking.fleet.azure.com/merged-service"
