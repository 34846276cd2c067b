// A proxy may publish the service under a prefix. The pages name every path without it.

const root = document.body.dataset.root;

export const withRoot = (address) => (address.startsWith("/") ? root + address : address);

/** The id in an address such as /jobs/ID/report, ready to go into another address. */
export const idInAddress = () => encodeURIComponent(document.body.dataset.id);
