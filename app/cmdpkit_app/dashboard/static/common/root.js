// A proxy may publish the service under a prefix. The pages name every path without it.

const root = document.body.dataset.root;

export const withRoot = (address) => (address.startsWith("/") ? root + address : address);
export const pagePath = () => location.pathname.replace(new RegExp(`^${root}(?=/)`), "");
